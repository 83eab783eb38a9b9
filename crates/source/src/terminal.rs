//! Escaping and truncating users' text for a terminal.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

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
