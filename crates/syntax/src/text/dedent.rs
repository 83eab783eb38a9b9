//! A definition moved to the left margin.

use super::Definition;
use super::tokens::{Dialect, Kind, Tokens};

impl Definition {
    /// The same definition as if it began at the left margin of `line`. Strings keep their text.
    pub fn dedented(&self, line: u32) -> Self {
        let text = self.text();
        let margin = indentation(text).1;
        let (mut dedented, mut copied) = (String::with_capacity(text.len()), 0);
        for start in code_lines(text) {
            let (reset, own) = indentation(&text[start..]);
            dedented.push_str(&text[copied..start]);
            copied = start + reset + own.bytes().zip(margin.bytes()).take_while(|(a, b)| a == b).count();
        }
        dedented.push_str(&text[copied..]);
        Self { text: dedented.into(), start: (line, 0), is_lambda: self.is_lambda }
    }
}

/// The length up to a line's last form feed, which resets the indentation, and the blanks after that.
fn indentation(line: &str) -> (usize, &str) {
    let blanks = &line[..line.len() - line.trim_start_matches([' ', '\t', '\x0c']).len()];
    let reset = blanks.rfind('\x0c').map_or(0, |form_feed| form_feed + 1);
    (reset, &blanks[reset..])
}

/// The start of each line that does not start inside a string.
fn code_lines(text: &str) -> Vec<usize> {
    let mut tokens = Tokens::new(text.as_bytes(), Dialect::Nested);
    let (mut starts, mut from) = (vec![0], 0);
    loop {
        let is_code = !tokens.is_in_template();
        let token = tokens.next();
        let to = token
            .map_or(text.len(), |token| if token.kind == Kind::Newline { token.end } else { token.start });
        if is_code {
            let between = text.as_bytes().get(from..to).unwrap_or_default();
            starts.extend(memchr::memchr_iter(b'\n', between).map(|newline| from + newline + 1));
        }
        let Some(token) = token else { return starts };
        from = token.end;
    }
}
