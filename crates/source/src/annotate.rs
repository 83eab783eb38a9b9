//! A definition's text, with labels under its spans.
//!
//! `livescope resolve --annotate` labels every name, so a line often has labels from end to end. This renderer
//! wraps such a line. `annotate-snippets` 0.12 only trims the unlabelled ends: for a line of 105 columns with six
//! labels and a terminal of 80, it cut off the start of the code and still wrote 120 columns.
//!
//! ```
//! use livescope_source::annotate::{Label, Listing};
//! use livescope_syntax::{Position, text::SourceText};
//!
//! let file = SourceText::new("def f(x):\n    return x + y\n".into());
//! let definition = file.cut_block(&file.block_at(1).unwrap());
//! let span = Position { line: 2, column: 15 }..Position { line: 2, column: 16 };
//! let shown = Listing::new(&definition).render([Label::new(span, "not defined")]);
//! assert_eq!(shown.lines().collect::<Vec<_>>(), [
//!     "1 │ def f(x):",
//!     "2 │     return x + y",
//!     "  │                ┬",
//!     "  │                not defined",
//! ]);
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use anstyle::Style;
use livescope_syntax::Position;
use livescope_syntax::text::Definition;
use unicode_width::UnicodeWidthStr;

use crate::terminal::{cut, escape, pad};

/// The lines that [`report`] shows above and below a label.
const REPORT_CONTEXT: u32 = 3;

/// A message attached to a span of a file.
#[derive(Clone, Debug)]
pub struct Label {
    span: Range<Position>,
    text: String,
    style: Style,
}

impl Label {
    /// A span over several lines is underlined to the end of its first. Control characters are spelled out.
    pub fn new(span: Range<Position>, text: impl AsRef<str>) -> Self {
        Self { span, text: escape(text.as_ref()), style: Style::new() }
    }

    /// The same label in a terminal's colours.
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

/// How a definition is shown.
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    definition: &'a Definition,
    columns: Option<usize>,
    context: Option<u32>,
    margin_style: Style,
}

impl<'a> Listing<'a> {
    /// Every line, at its full width and with no colours.
    pub fn new(definition: &'a Definition) -> Self {
        Self { definition, columns: None, context: None, margin_style: Style::new() }
    }

    /// Wraps lines, with their labels, that are wider than this.
    pub fn columns(self, columns: Option<usize>) -> Self {
        Self { columns, ..self }
    }

    /// Shows only the first line, and this many above and below each label.
    pub fn context(self, lines: Option<u32>) -> Self {
        Self { context: lines, ..self }
    }

    /// The style of the line numbers.
    pub fn margin_style(self, margin_style: Style) -> Self {
        Self { margin_style, ..self }
    }

    /// The numbered lines with their labels. Labels outside the definition are left out.
    pub fn render(self, labels: impl IntoIterator<Item = Label>) -> String {
        let (numbers, first_column) = (self.definition.lines(), self.definition.start().1 as usize);
        let text = self.definition.text();
        let indentation = &text[..text.len() - text.trim_start_matches([' ', '\t', '\x0c']).len()];
        let digits = numbers.end().to_string().len();
        let room = self.columns.unwrap_or(usize::MAX).saturating_sub(digits + 3).max(1);

        let mut labels: Vec<_> =
            labels.into_iter().filter(|it| numbers.contains(&it.span.start.line)).collect();
        labels.sort_by_key(|label| (label.span.start, label.span.end));
        let (mut labels, mut last_labelled) = (VecDeque::from(labels), None);
        let (mut rows, mut is_skipping, style) = (Vec::new(), false, self.margin_style);
        for (number, line) in numbers.clone().zip(text.lines()) {
            let is_first = number == *numbers.start();
            let next_labelled = labels.front().map(|label| label.span.start.line);
            let is_near = |context| {
                [last_labelled, next_labelled].into_iter().flatten().any(|it| number.abs_diff(it) <= context)
            };
            if !is_first && !self.context.is_none_or(is_near) {
                if !std::mem::replace(&mut is_skipping, true) {
                    rows.push(format!("{style}{:digits$} ┆{style:#}", ""));
                }
                continue;
            }
            is_skipping = false;
            let own = labels.partition_point(|label| label.span.start.line == number);
            last_labelled = if own > 0 { Some(number) } else { last_labelled };
            let shown = line.strip_prefix(indentation).unwrap_or(line);
            let start = line.len() - shown.len() + if is_first { first_column } else { 0 };
            let mut margin = number.to_string();
            for row in fold(shown, start, labels.drain(..own), room).into_iter().flat_map(|it| it.rows(room))
            {
                let margin = std::mem::take(&mut margin);
                let gap = if row.is_empty() { "" } else { " " };
                rows.push(format!("{style}{margin:>digits$} │{style:#}{gap}{row}"));
            }
        }
        rows.join("\n")
    }
}

/// A message for a user: `file:line`, then the labelled lines and those near them.
///
/// A label for which there is no text becomes a line of its own, `file:line: label`.
pub fn report(file: &str, definition: Option<&Definition>, labels: Vec<Label>) -> String {
    let file = escape(file);
    let has_text = |label: &Label| definition.is_some_and(|it| it.lines().contains(&label.span.start.line));
    let (inside, outside): (Vec<_>, Vec<_>) = labels.into_iter().partition(has_text);
    let mut parts = Vec::new();
    if let Some(definition) = definition.filter(|_| !inside.is_empty() || outside.is_empty()) {
        let first_labelled = inside.iter().map(|label| label.span.start.line).min();
        parts.push(format!("{file}:{}", first_labelled.unwrap_or(definition.start().0)));
        parts.push(Listing::new(definition).context(first_labelled.map(|_| REPORT_CONTEXT)).render(inside));
    }
    parts.extend(outside.iter().map(|label| format!("{file}:{}: {}", label.span.start.line, label.text)));
    parts.join("\n")
}

/// A label and its columns in a [`Piece`].
struct Mark {
    columns: Range<usize>,
    label: Label,
}

/// As much of a line as fits across the terminal.
#[derive(Default)]
struct Piece {
    text: String,
    width: usize,
    /// Labels that start in one column go in different layers, which are drawn one under the other.
    layers: Vec<Vec<Mark>>,
}

/// Breaks a line, which starts at byte `start` of its line in the file, wherever it or a label would not fit.
fn fold(line: &str, start: usize, labels: impl Iterator<Item = Label>, room: usize) -> Vec<Piece> {
    let mut labels = labels.peekable();
    let (mut pieces, mut piece) = (Vec::new(), Piece::default());
    // An empty character is added at the end, for labels that start past the end of the line.
    let characters = line.char_indices().map(|(at, character)| at..at + character.len_utf8());
    for bytes in characters.chain(std::iter::once(line.len()..line.len())) {
        let shown = show(&line[bytes.clone()]);
        let starts_here =
            |it: &Label| bytes.is_empty() || (it.span.start.column as usize) < start + bytes.end;
        let underline = |Label { span, .. }: &Label| {
            let end = (span.end.column as usize).saturating_sub(start).max(bytes.start);
            let underlined = line.get(bytes.start..end).filter(|_| span.end.line <= span.start.line);
            show(underlined.unwrap_or(&line[bytes.start..])).width()
        };
        let here: Vec<_> =
            std::iter::from_fn(|| labels.next_if(starts_here)).map(|it| (underline(&it), it)).collect();
        let needed = here.iter().map(|(width, label)| label.text.width().max(*width)).max();
        if piece.width + needed.unwrap_or(shown.width()) > room && piece.width > 0 {
            pieces.push(std::mem::take(&mut piece));
        }
        piece.layers.resize_with(piece.layers.len().max(here.len()), Vec::new);
        for (layer, (width, label)) in piece.layers.iter_mut().zip(here) {
            layer.push(Mark { columns: piece.width..room.min(piece.width + width), label });
        }
        piece.width += shown.width();
        piece.text += &shown;
    }
    pieces.push(piece);
    pieces
}

fn show(source: &str) -> String {
    escape(&source.replace('\t', "    "))
}

impl Piece {
    /// The source, the underlines, then the labels in as few rows as possible without overlap.
    fn rows(self, room: usize) -> Vec<String> {
        let mut rows = vec![self.text.trim_end().to_owned()];
        for mut pending in self.layers {
            rows.push(row(&pending, |mark, gap| {
                format!("┬{}", "─".repeat(mark.columns.len().min(gap).max(1) - 1))
            }));
            while !pending.is_empty() {
                let mut waits = Vec::new();
                rows.push(row(&pending, |Mark { columns, label }, gap| {
                    let fits = label.text.width() + 1 < gap;
                    waits.push(!fits);
                    if fits { cut(&label.text, room.saturating_sub(columns.start)) } else { "│".into() }
                }));
                let mut waits = waits.into_iter();
                pending.retain(|_| waits.next() == Some(true));
            }
        }
        rows
    }
}

/// Builds one row. `draw` gets each mark and the width up to the next mark, and returns the text for that column.
fn row(marks: &[Mark], mut draw: impl FnMut(&Mark, usize) -> String) -> String {
    let mut row = " ".repeat(marks[0].columns.start);
    for (index, mark) in marks.iter().enumerate() {
        let gap = marks.get(index + 1).map(|next| next.columns.start - mark.columns.start);
        row += &pad(&draw(mark, gap.unwrap_or(usize::MAX)), mark.label.style, gap.unwrap_or(0));
    }
    row
}
