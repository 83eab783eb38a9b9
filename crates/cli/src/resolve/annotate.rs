//! The source, with a label under each name. A line too wide for the terminal is folded, labels and all.

use std::collections::BTreeMap;
use std::ops::Range;

use anstyle::Style;
use livescope::syntax::text::Definition;
use unicode_width::UnicodeWidthStr;

use super::chains::{Chain, Outcome};
use crate::text::{FAULT, NAME, QUIET, UNKNOWN, cut, escape, pad};

const WIDEST_VALUE: usize = 48;

struct Label {
    /// Bytes of the line, or columns of a [`Piece`].
    span: Range<usize>,
    text: String,
    style: Style,
}

/// As much of a line as fits across the terminal.
#[derive(Default)]
struct Piece {
    text: String,
    width: usize,
    labels: Vec<Label>,
}

pub fn render(definition: &Definition, chains: &[Chain], columns: Option<usize>) -> String {
    let (first_line, first_column) = definition.start();
    let lines: Vec<_> = definition.text().lines().collect();
    let indentation = lines.first().map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let digits = (first_line as usize + lines.len() - 1).to_string().len();
    let room = columns.unwrap_or(usize::MAX).saturating_sub(digits + 3).max(1);

    let mut labels = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (line, label) in chains.iter().filter_map(label) {
        labels.entry(line).or_default().insert(label.span.start, label);
    }
    let mut rows = Vec::new();
    for (number, line) in (first_line..).zip(lines) {
        let shown = line.strip_prefix(indentation).unwrap_or(line);
        let start = line.len() - shown.len() + if number == first_line { first_column as usize } else { 0 };
        let pieces = fold(shown, start, labels.remove(&number).unwrap_or_default(), room);
        let mut margin = number.to_string();
        for row in pieces.into_iter().flat_map(|piece| piece.rows(room)) {
            let margin = std::mem::take(&mut margin);
            let gap = if row.is_empty() { "" } else { " " };
            rows.push(format!("{QUIET}{margin:>digits$} │{QUIET:#}{gap}{row}"));
        }
    }
    rows.join("\n")
}

/// The chain's label and its line. A chain that spans lines is underlined to the end of the first.
fn label(chain: &Chain) -> Option<(u32, Label)> {
    let Range { start, end } = chain.extent.clone()?;
    let (text, style) = match &chain.outcome {
        Outcome::Known { value, .. } => (cut(value, WIDEST_VALUE), NAME),
        Outcome::Unknown(why) => (format!("? {why}"), UNKNOWN),
        Outcome::Fault(why) => (format!("! {why}"), FAULT),
        Outcome::AtRunTime => return None,
    };
    let end = if end.line == start.line { end.column as usize } else { usize::MAX };
    Some((start.line, Label { span: start.column as usize..end, text, style }))
}

/// Breaks a line, which starts at byte `start` of its line in the file, wherever it or a label would not fit.
fn fold(line: &str, start: usize, mut labels: BTreeMap<usize, Label>, room: usize) -> Vec<Piece> {
    let (mut pieces, mut piece) = (Vec::new(), Piece::default());
    for (at, character) in line.char_indices() {
        let shown = show(&line[at..at + character.len_utf8()]);
        let label = labels.remove(&(start + at)).map(|label| {
            let name = line.get(at..label.span.end - start).unwrap_or(&line[at..]);
            (show(name).width(), label)
        });
        let needed = label.as_ref().map_or(shown.width(), |(name, label)| label.text.width().max(*name));
        if piece.width + needed > room && piece.width > 0 {
            pieces.push(std::mem::take(&mut piece));
        }
        let span = |width| piece.width..room.min(piece.width + width);
        let label = label.map(|(width, label)| Label { span: span(width), ..label });
        piece.labels.extend(label);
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
    /// The source, the underlines, then the labels in as few rows as keep them clear of each other.
    fn rows(self, room: usize) -> Vec<String> {
        let mut rows = vec![self.text.trim_end().to_owned()];
        let mut pending = self.labels;
        if !pending.is_empty() {
            rows.push(row(&pending, |label, room| {
                format!("┬{}", "─".repeat(label.span.len().min(room).max(1) - 1))
            }));
        }
        while !pending.is_empty() {
            let mut waiting = Vec::new();
            rows.push(row(&pending, |label, gap| {
                if label.text.width() + 1 < gap {
                    return cut(&label.text, room - label.span.start);
                }
                waiting.push(label.span.start);
                "│".into()
            }));
            pending.retain(|label| waiting.binary_search(&label.span.start).is_ok());
        }
        rows
    }
}

/// At each label's column, what `draw` makes of the label and the columns up to the next one.
fn row(labels: &[Label], mut draw: impl FnMut(&Label, usize) -> String) -> String {
    let mut row = " ".repeat(labels[0].span.start);
    for (index, label) in labels.iter().enumerate() {
        let gap = labels.get(index + 1).map(|next| next.span.start - label.span.start);
        row += &pad(&draw(label, gap.unwrap_or(usize::MAX)), label.style, gap.unwrap_or(0));
    }
    row
}
