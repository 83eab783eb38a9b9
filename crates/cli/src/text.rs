//! Escaping and wrapping users' text for a terminal.

use anstyle::{AnsiColor, Style};
pub use livescope::source::terminal::{cut, escape, is_control, pad};
use pyo3::prelude::*;
use pyo3::types::PyString;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const HEADING: Style = Style::new().bold();
pub const QUIET: Style = Style::new().dimmed();
pub const NAME: Style = AnsiColor::Cyan.on_default();
pub const UNKNOWN: Style = AnsiColor::Yellow.on_default();
pub const FAULT: Style = AnsiColor::Red.on_default().bold();

/// The string, with U+FFFD for a lone surrogate.
pub fn lossy(text: &Bound<'_, PyString>) -> String {
    text.to_string_lossy().into_owned()
}

/// The text in lines of at most `columns`, broken at spaces.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut used = 0;
    for word in text.split(' ') {
        used += 1 + word.width();
        match lines.last_mut() {
            Some(line) if used <= columns => *line += &format!(" {word}"),
            _ => {
                used = word.width();
                lines.push(word.into());
            }
        }
    }
    lines
}

/// JSON on one line, in which no character acts on a terminal.
pub fn json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(value).expect("the reports have only string keys");
    let spell = |c: char| if is_control(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(escape("a\n\x1b[2J\u{9b}\u{202e}é"), r"a\n\x1b[2J\x9b\u202eé");
        assert_eq!(json(&"\x1b\u{9b}é"), r#""\u001b\u009bé""#);
    }

    #[test]
    fn cutting_counts_columns() {
        assert_eq!(cut("abcd", 4), "abcd");
        assert_eq!(cut("abcde", 4), "abc…");
        assert_eq!(cut("日本語", 4), "日…");
    }
}
