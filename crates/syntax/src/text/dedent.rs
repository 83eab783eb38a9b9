//! A definition moved to the left margin.

use super::Definition;
use super::lines::is_continued_indentation;
use super::tokens::{Dialect, TokenKind, Tokens};

impl Definition {
    /// The same definition as if it began at the left margin of `line`. Strings keep their text.
    pub fn dedented(&self, line: u32) -> Self {
        let text = self.text();
        let is_bare_backslash =
            |line: &&str| is_continued_indentation(line) && indentation(line).1.is_empty();
        let margin =
            indentation(text.split_inclusive('\n').find(|line| !is_bare_backslash(line)).unwrap_or(text)).1;
        // Blanks before a backslash indent the statement, and those on the lines after it do not count.
        let mut is_decided = false;
        let (mut dedented, mut copied) = (String::with_capacity(text.len()), 0);
        for start in code_lines(text) {
            let (reset, own) = indentation(&text[start..]);
            dedented.push_str(&text[copied..start]);
            let shared = own.bytes().zip(margin.bytes()).take_while(|(a, b)| a == b).count();
            copied = start + reset + if is_decided { own.len() } else { shared };
            is_decided =
                text[start + reset + own.len()..].starts_with("\\\n") && (is_decided || !own.is_empty());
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
        let to =
            token.map_or(
                text.len(),
                |token| if token.kind == TokenKind::Newline { token.end } else { token.start },
            );
        if is_code {
            let between = text.as_bytes().get(from..to).unwrap_or_default();
            starts.extend(memchr::memchr_iter(b'\n', between).map(|newline| from + newline + 1));
        }
        let Some(token) = token else { return starts };
        from = token.end;
    }
}
