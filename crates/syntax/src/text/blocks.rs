//! Where `def` and `class` statements start and end.

use std::ops::Range;

use super::lines::{Indent, logical_end, physical_end, skip_blanks};
use super::tokens::{Dialect, is_name_byte};

/// A `def` or `class` statement in a [`SourceText`](super::SourceText).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    range: Range<usize>,
    header: Range<usize>,
    name: &'a str,
    is_class: bool,
}

impl<'a> Block<'a> {
    /// Whole lines, from the first decorator to the last statement and the comments indented under it.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// The logical line of the `def` or `class` keyword, without its indentation.
    pub fn header(&self) -> Range<usize> {
        self.header.clone()
    }

    /// The name, as written.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Whether it is a class.
    pub fn is_class(&self) -> bool {
        self.is_class
    }
}

/// A `class` statement and its qualified name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Class<'a> {
    /// The statement.
    pub block: Block<'a>,
    /// Its `__qualname__`, unless a `global` statement names it or a definition around it.
    pub qualified_name: String,
}

fn word(text: &[u8], at: usize) -> Range<usize> {
    at..at + text[at..].iter().take_while(|&&byte| is_name_byte(byte)).count()
}

/// The name defined by the statement at `at`, and whether it is a class.
fn header(text: &[u8], at: usize) -> Option<(Range<usize>, bool)> {
    let mut keyword = word(text, at);
    if &text[keyword.clone()] == b"async" {
        keyword = word(text, skip_blanks(text, keyword.end));
    }
    let is_class = match &text[keyword.clone()] {
        b"def" => false,
        b"class" => true,
        _ => return None,
    };
    Some((word(text, skip_blanks(text, keyword.end)), is_class))
}

/// The definition whose first line starts at `start`.
pub(super) fn block_from(source: &str, start: usize) -> Option<Block<'_>> {
    let text = source.as_bytes();
    let mut indent = Indent::at(text, start, Dialect::Nested);
    let is_decorated = text.get(indent.end) == Some(&b'@');
    while is_decorated && matches!(text.get(indent.end), Some(b'@' | b'#' | b'\n')) {
        indent = Indent::at(text, logical_end(text, indent.end), Dialect::Nested);
    }
    let (name, is_class) = header(text, indent.end)?;
    let header = indent.end..logical_end(text, name.end);

    let (mut at, mut end) = (header.end, header.end);
    let mut body_width = None;
    loop {
        let line = Indent::at(text, at, Dialect::Nested);
        match text.get(line.end) {
            Some(b'\n') => at = line.end + 1,
            Some(b'#') => {
                at = physical_end(text, line.end);
                if body_width.is_some_and(|width| line.width >= width) {
                    end = at;
                }
            }
            Some(_) if line.width > indent.width => {
                body_width.get_or_insert(line.width);
                at = logical_end(text, line.end);
                end = at;
            }
            _ => return Some(Block { range: start..end, header, name: source.get(name)?, is_class }),
        }
    }
}

#[derive(Debug)]
struct OutlineItem {
    start: usize,
    /// Where the line of the keyword starts; after `start` if there are decorators.
    header: usize,
    name: Range<usize>,
    is_class: bool,
    parent: Option<usize>,
}

/// Every definition of a file, in source order.
#[derive(Debug)]
pub(super) struct Outline(Vec<OutlineItem>);

impl Outline {
    pub fn of(source: &str) -> Self {
        let text = source.as_bytes();
        let mut entries = Vec::new();
        // The indentation and entry of each definition around the current line.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let (mut at, mut decorated) = (0, None);
        while at < text.len() {
            let line = Indent::at(text, at, Dialect::Nested);
            match text.get(line.end) {
                None | Some(b'\n' | b'#') => {}
                Some(b'@') => decorated = decorated.or(Some(at)),
                Some(_) => {
                    while open.pop_if(|(width, _)| *width >= line.width).is_some() {}
                    let start = decorated.take().unwrap_or(at);
                    if let Some((name, is_class)) = header(text, line.end) {
                        let parent = open.last().map(|&(_, entry)| entry);
                        open.push((line.width, entries.len()));
                        entries.push(OutlineItem { start, header: at, name, is_class, parent });
                    }
                }
            }
            at = logical_end(text, line.end);
        }
        Self(entries)
    }

    /// The start of the definition that has `offset` among its decorators.
    pub fn decorated_from(&self, offset: usize) -> Option<usize> {
        let entry = self.0.get(self.0.partition_point(|entry| entry.header <= offset))?;
        (entry.start <= offset).then_some(entry.start)
    }

    pub fn classes<'a>(
        &'a self,
        source: &'a str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Class<'a>> {
        let name_of = |entry: &OutlineItem| source.get(entry.name.clone()).unwrap_or_default();
        self.0.iter().filter(move |entry| entry.is_class && is_wanted(name_of(entry))).filter_map(
            move |entry| {
                let mut parts = vec![name_of(entry)];
                let mut inner = entry;
                while let Some(parent) = inner.parent {
                    inner = &self.0[parent];
                    parts.extend((!inner.is_class).then_some("<locals>"));
                    parts.push(name_of(inner));
                }
                parts.reverse();
                Some(Class { block: block_from(source, entry.start)?, qualified_name: parts.join(".") })
            },
        )
    }
}
