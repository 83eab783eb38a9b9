//! Users' text, made fit for a terminal.

use anstyle::{AnsiColor, Style};
use pyo3::prelude::*;
use pyo3::types::PyString;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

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

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with control characters spelled as in a Python literal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
            '\0'..='\u{ff}' if is_control(character) => escaped += &format!("\\x{:02x}", character as u32),
            _ if is_control(character) => escaped += &format!("\\u{:04x}", character as u32),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// The text, or as much of it as fits in `columns` with an ellipsis.
pub fn cut(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(1);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// The text in a style, then spaces up to `columns`.
pub fn pad(text: &str, style: Style, columns: usize) -> String {
    format!("{style}{text}{style:#}{}", " ".repeat(columns.saturating_sub(text.width())))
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
