//! The text of one definition.

use std::ops::RangeInclusive;
use std::sync::Arc;

/// The text of one function, class or lambda, and where it stood in its file.
///
/// It is cheap to clone, and does not keep the rest of the file alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub(super) text: Arc<str>,
    pub(super) start: (u32, u32),
    pub(super) is_lambda: bool,
}

impl Definition {
    /// A text that was made from a tree, and is in no file. It is said to start on `line`.
    #[doc(hidden)]
    pub fn generated(text: &str, line: u32, is_lambda: bool) -> Self {
        let text = if is_lambda { text.into() } else { format!("{text}\n").into() };
        Self { text, start: (line, 0), is_lambda }
    }

    /// Whole lines from the first decorator on, with their indentation; for a lambda, the expression alone.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line (from 1) and UTF-8 byte column (from 0) of the text's first byte in the file.
    pub fn start(&self) -> (u32, u32) {
        self.start
    }

    /// The numbers of its lines in the file.
    pub fn lines(&self) -> RangeInclusive<u32> {
        let breaks = memchr::memchr_iter(b'\n', self.text.trim_end_matches('\n').as_bytes()).count();
        self.start.0..=self.start.0.saturating_add(breaks as u32)
    }

    /// Whether the text is a lambda. One that spans lines may need brackets around it to parse.
    pub fn is_lambda(&self) -> bool {
        self.is_lambda
    }
}
