//! A forgiving tokenizer that also enters the fields of f-strings and t-strings. Both are called *templates* here.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    Name,
    /// A number, a plain string, or the start or end of a template.
    Literal,
    Open,
    Close,
    /// The `{` of a field in a template.
    FieldOpen,
    /// The `:` that starts a field's format spec.
    SpecStart,
    FieldClose,
    Comma,
    Colon,
    Semicolon,
    Assign,
    Operator,
    /// A line break outside all brackets.
    Newline,
    /// A whole template, in the flat dialect.
    OpaqueTemplate,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: TokenKind,
    pub start: usize,
    pub end: usize,
}

/// Which parser's rules to follow where the two tokenize the same text differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// CPython 3.12 and later. Valid 3.11 text has the same tokens.
    Nested,
    /// `rustpython-parser`: an f-string ends at its first quote, and an emoji is a name of its own.
    Flat,
}

/// How a string was opened.
#[derive(Clone, Copy)]
pub(super) struct Quote {
    byte: u8,
    length: usize,
    is_raw: bool,
    pub is_template: bool,
}

impl Quote {
    /// Reads the quote at `at` and the prefix before it.
    #[inline]
    pub fn at(text: &[u8], at: usize) -> Self {
        let byte = text[at];
        let length = if text[at..].starts_with(&[byte; 3]) { 3 } else { 1 };
        let letter = |back: usize| {
            let before = *text.get(at.checked_sub(back)?)?;
            is_name_byte(before).then_some(before | 0x20)
        };
        let (is_template, is_raw) = match letter(1) {
            Some(last @ (b'f' | b't' | b'r')) => match (letter(2), last) {
                (None, _) => (last != b'r', last == b'r'),
                (Some(b'r'), b'f' | b't') | (Some(b'f' | b't'), b'r') => (letter(3).is_none(), true),
                _ => (false, false),
            },
            _ => (false, false),
        };
        Self { byte, length, is_raw, is_template }
    }

    fn closes_at(self, text: &[u8], at: usize) -> bool {
        text[at] == self.byte && (self.length == 1 || text[at..].starts_with(&[self.byte; 3]))
    }

    /// The end of the string opened at `start`, read without fields. One left open ends with its line.
    #[inline]
    pub fn plain_end(self, text: &[u8], start: usize) -> usize {
        let mut at = start + self.length;
        let stop = if self.length == 1 { b'\n' } else { self.byte };
        while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr3(self.byte, b'\\', stop, rest))
        {
            at += found;
            match text[at] {
                b'\\' => at = after_escape(text, at),
                b'\n' => return at,
                _ if self.closes_at(text, at) => return at + self.length,
                _ => at += 1,
            }
        }
        text.len()
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Text(Quote),
    Field { quote: Quote, outer_brackets: usize },
    Spec { quote: Quote, has_field: bool },
}

pub(super) struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    dialect: Dialect,
    /// Brackets open in the innermost field, or outside every template.
    brackets: usize,
    modes: SmallVec<[Mode; 4]>,
    /// Something was read that the other dialect may read differently.
    pub is_ambiguous: bool,
}

#[inline]
pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// The offset after a backslash and the byte or line break that it escapes.
fn after_escape(text: &[u8], at: usize) -> usize {
    (at + if text[at..].starts_with(b"\\\r\n") { 3 } else { 2 }).min(text.len())
}

/// The end of the template whose opening quote is at `start`.
pub(super) fn template_end(text: &[u8], start: usize, quote: Quote) -> usize {
    let mut tokens = Tokens::new(text, Dialect::Nested);
    tokens.at = start + quote.length;
    tokens.modes.push(Mode::Text(quote));
    while !tokens.modes.is_empty() && tokens.next().is_some() {}
    tokens.at
}

impl<'a> Tokens<'a> {
    pub fn is_in_template(&self) -> bool {
        !self.modes.is_empty()
    }

    pub fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self { text, at: 0, dialect, brackets: 0, modes: SmallVec::new(), is_ambiguous: false }
    }

    fn take(&mut self, kind: TokenKind, length: usize) -> Option<Token> {
        let start = self.at;
        self.at += length;
        Some(Token { kind, start, end: self.at })
    }

    fn length_while(&self, from: usize, accept: impl Fn(u8) -> bool) -> usize {
        self.text[from..].iter().take_while(|&&byte| accept(byte)).count()
    }

    /// Skips a template's literal text, up to its next field or its end.
    fn in_text(&mut self, quote: Quote, is_spec: bool) -> Option<Token> {
        loop {
            let byte = *self.text.get(self.at)?;
            let next = self.text.get(self.at + 1).copied();
            match byte {
                b'\\' => {
                    self.is_ambiguous |= is_spec;
                    self.at = match next {
                        Some(b'{' | b'}') => self.at + 1,
                        Some(b'N') if !quote.is_raw && self.text.get(self.at + 2) == Some(&b'{') => {
                            let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b" -".contains(&byte);
                            let end = self.at + 3 + self.length_while(self.at + 3, in_name);
                            end + usize::from(self.text.get(end) == Some(&b'}'))
                        }
                        _ => after_escape(self.text, self.at),
                    };
                }
                b'{' if next == Some(b'{') && !is_spec => self.at += 2,
                b'{' => {
                    if let Some(Mode::Spec { has_field, .. }) = self.modes.last_mut() {
                        // In a format spec, `{{` is an escape only after a field.
                        if std::mem::replace(has_field, true) && next == Some(b'{') {
                            self.is_ambiguous = true;
                            self.at += 2;
                            continue;
                        }
                    }
                    self.modes.push(Mode::Field { quote, outer_brackets: self.brackets });
                    self.brackets = 0;
                    return self.take(TokenKind::FieldOpen, 1);
                }
                b'}' if is_spec => {
                    self.modes.pop();
                    return self.take(TokenKind::FieldClose, 1);
                }
                _ if quote.closes_at(self.text, self.at)
                    || (byte == b'\n' && quote.length == 1 && !is_spec) =>
                {
                    self.modes.pop();
                    self.is_ambiguous |= is_spec;
                    return match (is_spec, byte) {
                        (true, _) => self.take(TokenKind::FieldClose, 0),
                        (false, b'\n') => self.take(TokenKind::Literal, 0),
                        (false, _) => self.take(TokenKind::Literal, quote.length),
                    };
                }
                _ => self.at += 1,
            }
        }
    }

    fn string(&mut self) -> Option<Token> {
        let quote = Quote::at(self.text, self.at);
        if quote.is_template && self.dialect == Dialect::Nested {
            self.is_ambiguous |= !self.modes.is_empty();
            self.modes.push(Mode::Text(quote));
            return self.take(TokenKind::Literal, quote.length);
        }
        let end = quote.plain_end(self.text, self.at);
        if let Some(Mode::Field { quote: outer, .. }) = self.modes.last() {
            let is_tricky = |&byte: &u8| byte == outer.byte || byte == b'\\';
            self.is_ambiguous |= quote.length == 3 || self.text[self.at..end].iter().any(is_tricky);
        }
        self.take(
            if quote.is_template { TokenKind::OpaqueTemplate } else { TokenKind::Literal },
            end - self.at,
        )
    }

    /// A keyword may follow a number with no space: `1if x else 2`.
    fn number(&mut self) -> Option<Token> {
        let is_hex = matches!(self.text[self.at..], [b'0', b'x' | b'X', ..]);
        let mut end = self.at + 1;
        let mut has_point = false;
        while let Some(&byte) = self.text.get(end) {
            let digit_follows = || self.text.get(end + 1).is_some_and(u8::is_ascii_digit);
            match byte.to_ascii_lowercase() {
                b'0'..=b'9' | b'_' | b'x' | b'j' => {}
                b'a'..=b'f' if is_hex => {}
                b'e' | b'o' | b'b' if digit_follows() => {}
                b'.' if !has_point => has_point = true,
                _ => break,
            }
            end += 1;
        }
        self.take(TokenKind::Literal, end - self.at)
    }

    fn name(&mut self) -> Option<Token> {
        let is_ascii = self.text[self.at].is_ascii();
        let mut length = self.length_while(self.at, |byte| is_name_byte(byte) && byte.is_ascii() == is_ascii);
        if self.dialect == Dialect::Nested {
            let rest = self.length_while(self.at + length, is_name_byte);
            self.is_ambiguous |= rest > 0;
            length += rest;
        }
        self.take(TokenKind::Name, length)
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        let field = match self.modes.last() {
            Some(&Mode::Text(quote)) => return self.in_text(quote, false),
            Some(&Mode::Spec { quote, .. }) => return self.in_text(quote, true),
            Some(&Mode::Field { quote, outer_brackets }) => Some((quote, outer_brackets)),
            None => None,
        };
        loop {
            let byte = *self.text.get(self.at)?;
            if let (b'}' | b':', 0, Some((quote, outer_brackets))) = (byte, self.brackets, field) {
                self.modes.pop();
                self.brackets = outer_brackets;
                if byte == b'}' {
                    return self.take(TokenKind::FieldClose, 1);
                }
                self.modes.push(Mode::Spec { quote, has_field: false });
                return self.take(TokenKind::SpecStart, 1);
            }
            match byte {
                b'\n' | b'\r' if self.brackets == 0 && field.is_none() => {
                    return self.take(TokenKind::Newline, 1);
                }
                b' ' | b'\t' | b'\x0c' | b'\n' | b'\r' => self.at += 1,
                b'#' => {
                    self.is_ambiguous |= field.is_some();
                    self.at = memchr::memchr2(b'\n', b'\r', &self.text[self.at..])
                        .map_or(self.text.len(), |length| self.at + length);
                }
                b'\\' if matches!(self.text.get(self.at + 1), Some(b'\n' | b'\r')) => {
                    self.is_ambiguous |= field.is_some();
                    self.at = after_escape(self.text, self.at);
                }
                b'\'' | b'"' => return self.string(),
                b'0'..=b'9' => return self.number(),
                b'(' | b'[' | b'{' => {
                    self.brackets += 1;
                    return self.take(TokenKind::Open, 1);
                }
                b')' | b']' | b'}' if self.brackets > 0 => {
                    self.brackets -= 1;
                    return self.take(TokenKind::Close, 1);
                }
                b'=' | b'<' | b'>' | b'!' | b':' if self.text.get(self.at + 1) == Some(&b'=') => {
                    return self.take(TokenKind::Operator, 2);
                }
                b',' => return self.take(TokenKind::Comma, 1),
                b':' => return self.take(TokenKind::Colon, 1),
                b';' => return self.take(TokenKind::Semicolon, 1),
                b'=' => return self.take(TokenKind::Assign, 1),
                _ if is_name_byte(byte) => return self.name(),
                _ => return self.take(TokenKind::Operator, 1),
            }
        }
    }
}
