//! Logical lines: how far each is indented and where it ends. This is the hot loop of finding a definition's text.

use super::tokens::{Dialect, Quote, template_end};

/// The leading white space of a logical line.
#[derive(Clone, Copy)]
pub(super) struct Indent {
    /// In columns, as CPython counts them.
    pub width: usize,
    /// The offset of the first byte after it.
    pub end: usize,
}

impl Indent {
    #[inline]
    pub fn at(text: &[u8], start: usize, dialect: Dialect) -> Self {
        let (mut width, mut end) = (0, start);
        while text.get(end..end + 4) == Some(b"    ") {
            width += 4;
            end += 4;
        }
        // After a backslash, the first physical line that is indented at all decides.
        let mut continued = 0;
        loop {
            match text.get(end) {
                Some(b' ') => width += 1,
                Some(b'\t') => width = (width / 8 + 1) * 8,
                Some(b'\x0c') => width = 0,
                Some(b'\\')
                    if dialect == Dialect::Nested && matches!(text.get(end + 1), Some(b'\n' | b'\r')) =>
                {
                    continued = if continued == 0 { width } else { continued };
                    end += 1 + usize::from(text[end + 1..].starts_with(b"\r\n"));
                }
                _ => return Self { width: if continued == 0 { width } else { continued }, end },
            }
            end += 1;
        }
    }
}

/// The bytes that can change where a logical line ends.
const SIGNIFICANT: [bool; 256] = {
    let (mut table, bytes, mut index) = ([false; 256], b"\n#\\'\"()[]{}", 0);
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

/// The offset after the newline that ends the physical line at `at`.
pub(super) fn physical_end(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length + 1)
}

/// The offset after the newline that ends the logical line which starts at `at`.
pub(super) fn logical_end(text: &[u8], mut at: usize) -> usize {
    let mut brackets = 0_usize;
    let next = |at: usize| Some(at + text.get(at..)?.iter().position(|&byte| SIGNIFICANT[byte as usize])?);
    while let Some(found) = next(at) {
        at = found + 1;
        match text[found] {
            b'\n' if brackets == 0 => return at,
            b'#' if brackets == 0 => return physical_end(text, at),
            b'#' => at = physical_end(text, at),
            b'\\' => at += 1,
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            b'\'' | b'"' => {
                let quote = Quote::at(text, found);
                at = if quote.is_template {
                    template_end(text, found, quote)
                } else {
                    quote.plain_end(text, found)
                };
            }
            _ => {}
        }
    }
    text.len()
}

/// The offset of the next token, past blanks and continuations.
pub(super) fn skip_blanks(text: &[u8], at: usize) -> usize {
    Indent::at(text, at, Dialect::Nested).end
}

/// Whether the text's first logical line is indented.
pub(crate) fn is_indented(text: &str) -> bool {
    Indent::at(text.as_bytes(), 0, Dialect::Nested).width > 0
}

/// Whether a physical line has only blanks and a backslash. Its blanks then indent the statement below it.
pub(super) fn is_continued_indentation(line: &str) -> bool {
    line.trim_start_matches([' ', '\t', '\x0c']) == "\\\n"
}

/// The start of the first logical line whose indentation comes after a backslash.
///
/// CPython counts that indentation, and `rustpython-parser` does not.
pub(crate) fn indentation_after_backslash(text: &str) -> Option<usize> {
    let text = text.as_bytes();
    memchr::memchr_iter(b'\\', text).find(|&at| text.get(at + 1) == Some(&b'\n'))?;
    let mut starts = std::iter::successors(Some(0), |&at| (at < text.len()).then(|| logical_end(text, at)));
    starts
        .find(|&at| Indent::at(text, at, Dialect::Nested).width != Indent::at(text, at, Dialect::Flat).width)
}
