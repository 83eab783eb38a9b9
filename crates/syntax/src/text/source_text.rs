//! A file's text and its indexes.

use std::ops::Range;
use std::sync::OnceLock;

use super::blocks::{self, Block, Class, Outline};
use super::definition::Definition;
use super::lambdas::{self, Lambda};
use super::lines::is_continued_indentation;

/// A file's decoded text, with newlines normalised to `\n` and an index of its lines.
#[derive(Debug)]
pub struct SourceText {
    text: String,
    line_starts: Vec<usize>,
    outline: OnceLock<Outline>,
    lambdas: OnceLock<Vec<Lambda>>,
}

impl SourceText {
    /// Indexes `text`, after turning `\r\n` and `\r` into `\n` as Python does.
    pub fn new(mut text: String) -> Self {
        if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        let newlines = memchr::memchr_iter(b'\n', text.as_bytes());
        let mut line_starts = Vec::with_capacity(newlines.clone().count() + 1);
        line_starts.push(0);
        line_starts.extend(newlines.map(|at| at + 1));
        Self { text, line_starts, outline: OnceLock::new(), lambdas: OnceLock::new() }
    }

    /// The whole text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The offset of a line, counted from 1. An empty line follows a final newline.
    #[inline]
    pub fn line_start(&self, line: u32) -> Option<usize> {
        self.line_starts.get((line as usize).checked_sub(1)?).copied()
    }

    /// The line (from 1) and UTF-8 byte column (from 0) of an offset.
    pub fn position(&self, offset: usize) -> (u32, u32) {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        (line as u32, (offset - self.line_starts[line - 1]) as u32)
    }

    /// The offset of a position, if the line is that long.
    #[inline]
    pub fn offset(&self, line: u32, column: u32) -> Option<usize> {
        let offset = self.line_start(line)? + column as usize;
        let line_end = self.line_starts.get(line as usize).map_or(self.text.len(), |next| next - 1);
        (offset <= line_end).then_some(offset)
    }

    /// The `def` or `class` whose code has `line` as its `co_firstlineno`.
    ///
    /// Only the definition itself is scanned, so `line` must not be inside a string.
    pub fn block_at(&self, line: u32) -> Option<Block<'_>> {
        let mut start = self.line_start(line)?;
        for &above in self.line_starts[..line as usize - 1].iter().rev() {
            if !is_continued_indentation(&self.text[above..start]) {
                break;
            }
            start = above;
        }
        blocks::block_from(&self.text, start).or_else(|| {
            // Code starts at the first decorator's expression, which may be below its `@`.
            let start = self.outline().decorated_from(start)?;
            blocks::block_from(&self.text, start)
        })
    }

    /// Every `class` statement whose name `is_wanted` accepts, in source order.
    pub fn classes(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Class<'_>> {
        self.outline().classes(&self.text, is_wanted)
    }

    /// The lambdas whose keyword is on `line`, in source order.
    pub fn lambdas_at(&self, line: u32) -> &[Lambda] {
        let Some(start) = self.line_start(line) else { return &[] };
        let end = self.line_start(line.saturating_add(1)).unwrap_or(self.text.len());
        let all = self.lambdas.get_or_init(|| lambdas::find(self.text.as_bytes()));
        let before = |offset| all.partition_point(|lambda| lambda.range().start < offset);
        &all[before(start)..before(end)]
    }

    /// A copy of the text of one of this file's blocks.
    pub fn cut_block(&self, block: &Block<'_>) -> Definition {
        self.cut(block.range(), false)
    }

    /// A copy of the text of one of this file's lambdas.
    pub fn cut_lambda(&self, lambda: &Lambda) -> Definition {
        self.cut(lambda.range(), true)
    }

    fn cut(&self, range: Range<usize>, is_lambda: bool) -> Definition {
        let start = self.position(range.start);
        Definition { text: self.text.get(range).unwrap_or_default().into(), start, is_lambda }
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(&self.text))
    }
}
