//! A fast lexer for ordinary code, in front of `rustpython-parser`'s own.
//!
//! That lexer decodes every character and looks most of them up in Unicode's tables. This one reads bytes. On the
//! top-level functions of Python 3.11's standard library, it cuts the time to lex and parse by a quarter.
//!
//! It gives up at anything unusual: a tab, a non-ASCII name, a `match` statement, a syntax error. The caller then
//! starts again with the full lexer, so all error messages come from there.

use rustpython_ast::text_size::{TextRange, TextSize};
use rustpython_parser::lexer::{LexResult, LexicalError, LexicalErrorType, lex};
use rustpython_parser::{Mode, StringKind, Tok};

pub(crate) struct QuickTokens<'a> {
    text: &'a str,
    at: usize,
    open_brackets: usize,
    /// The widths of the open blocks, and that of the current line.
    blocks: Vec<usize>,
    indentation: usize,
    /// Whether the logical line has no token yet.
    is_line_empty: bool,
}

/// The text needs the full lexer.
struct Unusual;

impl Iterator for QuickTokens<'_> {
    type Item = LexResult;

    #[inline]
    fn next(&mut self) -> Option<LexResult> {
        let refusal =
            |Unusual| LexicalError::new(LexicalErrorType::OtherError(String::new()), TextSize::default());
        self.token().map_err(refusal).transpose()
    }
}

impl<'a> QuickTokens<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, at: 0, open_brackets: 0, blocks: Vec::new(), indentation: 0, is_line_empty: true }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The token that the next `length` bytes make.
    #[inline]
    fn take(&mut self, token: Tok, length: usize) -> (Tok, TextRange) {
        self.at += length;
        (token, TextRange::new(TextSize::new((self.at - length) as u32), TextSize::new(self.at as u32)))
    }

    #[inline]
    fn token(&mut self) -> Result<Option<(Tok, TextRange)>, Unusual> {
        loop {
            match self.rest() {
                [b' ', ..] => self.at += self.rest().iter().take_while(|&&byte| byte == b' ').count(),
                rest @ [b'#', ..] => self.at += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'\\', b'\n', _, ..] if !self.is_line_empty => self.at += 2,
                [b'\n', ..] if self.is_line_empty || self.open_brackets > 0 => self.at += 1,
                [] if self.open_brackets > 0 => return Err(Unusual),
                rest @ ([b'\n', ..] | []) if !self.is_line_empty => {
                    self.is_line_empty = true;
                    return Ok(Some(self.take(Tok::Newline, rest.len().min(1))));
                }
                [] => return Ok(self.blocks.pop().map(|_| self.take(Tok::Dedent, 0))),
                _ => break,
            }
        }
        if self.is_line_empty
            && let Some(token) = self.indent_or_dedent()?
        {
            return Ok(Some(token));
        }
        let (token, length) = match self.rest() {
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.word()?,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [b'"' | b'\'', ..] => self.string(StringKind::String, 0)?,
            rest => operator(rest).ok_or(Unusual)?,
        };
        match token {
            Tok::Lpar | Tok::Lsqb | Tok::Lbrace => self.open_brackets += 1,
            Tok::Rpar | Tok::Rsqb | Tok::Rbrace => {
                self.open_brackets = self.open_brackets.checked_sub(1).ok_or(Unusual)?;
            }
            _ => {}
        }
        self.is_line_empty = false;
        Ok(Some(self.take(token, length)))
    }

    /// Before the first token of a line, which only spaces precede.
    fn indent_or_dedent(&mut self) -> Result<Option<(Tok, TextRange)>, Unusual> {
        let width = self.text.as_bytes()[..self.at].iter().rev().take_while(|&&byte| byte == b' ').count();
        let (block, previous) = (self.blocks.last().copied().unwrap_or(0), self.indentation);
        if width < block {
            self.blocks.pop();
            return Ok(Some(self.take(Tok::Dedent, 0)));
        }
        self.indentation = width;
        if width == block {
            return Ok(None);
        }
        // A dedent to a width that matches no enclosing block.
        if width < previous {
            return Err(Unusual);
        }
        self.blocks.push(width);
        self.at -= width;
        Ok(Some(self.take(Tok::Indent, width)))
    }

    fn word(&self) -> Result<(Tok, usize), Unusual> {
        let rest = self.rest();
        let length = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        let prefix = match *rest {
            [one, b'"' | b'\'', ..] => StringKind::try_from(one as char).ok(),
            [one, two, b'"' | b'\'', ..] if length == 2 => {
                StringKind::try_from([one as char, two as char]).ok()
            }
            _ => None,
        };
        if let Some(kind) = prefix {
            return self.string(kind, length);
        }
        let (word, after) = (&self.text[self.at..self.at + length], &rest[length..]);
        let may_be_statement = || {
            let line = &after[..memchr::memchr(b'\n', after).unwrap_or(after.len())];
            self.is_line_empty && (!line.starts_with(b" = ") || line.contains(&b':'))
        };
        if !after.first().is_none_or(u8::is_ascii)
            || matches!(word, "match" | "case" | "type") && may_be_statement()
        {
            return Err(Unusual);
        }
        Ok((keyword(word).unwrap_or_else(|| Tok::Name { name: word.into() }), length))
    }

    fn number(&self) -> Result<(Tok, usize), Unusual> {
        let rest = self.rest();
        let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let goes_on =
            rest.get(length).is_some_and(|&byte| byte.is_ascii_alphabetic() || b"._".contains(&byte));
        if !goes_on
            && (length == 1 || rest[0] != b'0')
            && let Ok(value) = self.text[self.at..self.at + length].parse::<u64>()
        {
            return Ok((Tok::Int { value: value.into() }, length));
        }
        let (token, range) =
            lex(&self.text[self.at..], Mode::Expression).next().and_then(Result::ok).ok_or(Unusual)?;
        Ok((token, range.len().to_usize()))
    }

    fn string(&self, kind: StringKind, prefix: usize) -> Result<(Tok, usize), Unusual> {
        let (rest, quote) = (self.rest(), [self.rest()[prefix]; 3]);
        let triple_quoted = rest[prefix..].starts_with(&quote);
        let quote = if triple_quoted { &quote[..] } else { &quote[..1] };
        let start = prefix + quote.len();
        let mut end = start;
        while !rest.get(end..).ok_or(Unusual)?.starts_with(quote) {
            end += match rest.get(end).ok_or(Unusual)? {
                b'\\' => 2,
                b'\n' if !triple_quoted => return Err(Unusual),
                _ => 1 + memchr::memchr3(quote[0], b'\\', b'\n', &rest[end + 1..]).ok_or(Unusual)?,
            };
        }
        let value = &self.text[self.at + start..self.at + end];
        if value.contains('\r') {
            return Err(Unusual);
        }
        Ok((Tok::String { value: value.into(), kind, triple_quoted }, end + quote.len()))
    }
}

#[rustfmt::skip]
fn keyword(word: &str) -> Option<Tok> {
    use Tok::*;
    Some(match word {
        "False" => False, "None" => None, "True" => True, "and" => And, "as" => As, "assert" => Assert,
        "async" => Async, "await" => Await, "break" => Break, "class" => Class, "continue" => Continue,
        "def" => Def, "del" => Del, "elif" => Elif, "else" => Else, "except" => Except, "finally" => Finally,
        "for" => For, "from" => From, "global" => Global, "if" => If, "import" => Import, "in" => In, "is" => Is,
        "lambda" => Lambda, "nonlocal" => Nonlocal, "not" => Not, "or" => Or, "pass" => Pass, "raise" => Raise,
        "return" => Return, "try" => Try, "while" => While, "with" => With, "yield" => Yield,
        _ => return Option::None,
    })
}

/// The operator that `rest` starts with, and its length.
#[rustfmt::skip]
fn operator(rest: &[u8]) -> Option<(Tok, usize)> {
    use Tok::*;
    // Each of these means something else before `=`.
    let (length, alone, before_equals) = match rest {
        [b'(', ..] => return Some((Lpar, 1)), [b')', ..] => return Some((Rpar, 1)),
        [b'[', ..] => return Some((Lsqb, 1)), [b']', ..] => return Some((Rsqb, 1)),
        [b'{', ..] => return Some((Lbrace, 1)), [b'}', ..] => return Some((Rbrace, 1)),
        [b',', ..] => return Some((Comma, 1)), [b';', ..] => return Some((Semi, 1)),
        [b'.', b'.', b'.', ..] => return Some((Ellipsis, 3)), [b'.', ..] => return Some((Dot, 1)),
        [b'-', b'>', ..] => return Some((Rarrow, 2)), [b'!', b'=', ..] => return Some((NotEqual, 2)),
        [b'~', ..] => return Some((Tilde, 1)),
        [b'*', b'*', ..] => (2, DoubleStar, DoubleStarEqual), [b'/', b'/', ..] => (2, DoubleSlash, DoubleSlashEqual),
        [b'<', b'<', ..] => (2, LeftShift, LeftShiftEqual), [b'>', b'>', ..] => (2, RightShift, RightShiftEqual),
        [b'=', ..] => (1, Equal, EqEqual), [b':', ..] => (1, Colon, ColonEqual),
        [b'<', ..] => (1, Less, LessEqual), [b'>', ..] => (1, Greater, GreaterEqual),
        [b'+', ..] => (1, Plus, PlusEqual), [b'-', ..] => (1, Minus, MinusEqual),
        [b'*', ..] => (1, Star, StarEqual), [b'/', ..] => (1, Slash, SlashEqual),
        [b'%', ..] => (1, Percent, PercentEqual), [b'@', ..] => (1, At, AtEqual),
        [b'&', ..] => (1, Amper, AmperEqual), [b'|', ..] => (1, Vbar, VbarEqual),
        [b'^', ..] => (1, CircumFlex, CircumflexEqual),
        _ => return Option::None,
    };
    Some(if rest.get(length) == Some(&b'=') { (before_equals, length + 1) } else { (alone, length) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, TestRunner};

    use super::*;

    const PIECES: [&str; 64] = [
        "\n",
        "\n",
        "\n  ",
        "\n    ",
        "\n ",
        " ",
        " ",
        "\\\n",
        "# é'",
        "\t",
        "\r",
        "a",
        "b1",
        "_",
        "rb",
        "f",
        "u",
        "é",
        "if",
        "not",
        "None",
        "match",
        "case",
        "type",
        "lambda",
        "0",
        "7",
        "01",
        "1.5",
        "e",
        "0x",
        "1_0",
        "j",
        "99999999999999999999",
        "'",
        "\"",
        "'''",
        "'a'",
        "\"\\\"é\"",
        "\"\"\"a\n\"b\"\"\"",
        "\\",
        "()",
        "(",
        ")",
        "[]",
        "{}",
        ".",
        ",",
        ":",
        ";",
        "=",
        "!",
        "<",
        ">",
        "+",
        "-",
        "*",
        "/",
        "%",
        "@",
        "&",
        "|",
        "^",
        "~",
    ];

    /// Whether the quick lexer took the text. If it did, the full one must agree.
    fn agrees(text: &str) -> bool {
        let Ok(quick) = QuickTokens::of(text).collect::<Result<Vec<_>, _>>() else { return false };
        assert_eq!(lex(text, Mode::Module).collect::<Result<Vec<_>, _>>(), Ok(quick), "{text:?}");
        true
    }

    #[test]
    fn ordinary_code_is_taken() {
        assert!(agrees(
            "def f(a, *b):\n    'é'\n\n    if a >= 1.5: # why\n        match = (a,\n  b)\n    return rb'\\''"
        ));
    }

    #[test]
    fn it_gives_the_same_tokens_or_gives_up() {
        let config = Config { cases: 50_000, failure_persistence: None, ..Config::default() };
        let rng = proptest::test_runner::TestRng::deterministic_rng(config.rng_algorithm);
        let texts =
            prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12).prop_map(|it| it.concat());
        let taken = std::cell::Cell::new(0);
        let count = |text: String| {
            taken.set(taken.get() + usize::from(agrees(&text)));
            Ok(())
        };
        TestRunner::new_with_rng(config, rng).run(&texts, count).unwrap();
        assert!(taken.get() > 5_000, "only {} texts were compared", taken.get());
    }
}
