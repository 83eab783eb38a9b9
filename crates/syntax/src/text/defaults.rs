//! Parameter defaults that are written as one literal.

use super::tokens::{Dialect, Token, TokenKind, Tokens};

/// Each parameter of a `def` line or a lambda whose default is a number, a plain string, `True`, `False`
/// or `None`, with the text of that default.
///
/// ```
/// let found = livescope_syntax::text::literal_defaults("def f(a, b: int = -1, c=g(d=2)):");
/// assert_eq!(found, [("b", "-1")]);
/// ```
pub fn literal_defaults(header: &str) -> Vec<(&str, &str)> {
    let is_lambda = header.starts_with("lambda");
    let mut tokens = Tokens::new(header.as_bytes(), Dialect::Nested).skip(usize::from(is_lambda));
    let word = |token: &Token| header.get(token.start..token.end).unwrap_or_default();
    let mut depth = 0_usize;
    if !is_lambda {
        // Past the name and any type parameters.
        tokens.find(|token| {
            depth = depth.saturating_sub(usize::from(word(token) == "]")) + usize::from(word(token) == "[");
            depth == 0 && word(token) == "("
        });
    }
    let mut found = Vec::new();
    let mut parameter: Vec<Token> = Vec::new();
    for token in tokens {
        let is_last = depth == 0 && token.kind == if is_lambda { TokenKind::Colon } else { TokenKind::Close };
        if is_last || (depth == 0 && token.kind == TokenKind::Comma) {
            let value = parameter.rsplit(|token| token.kind == TokenKind::Assign).next().unwrap_or_default();
            let is_literal = match value {
                [only] => only.kind == TokenKind::Literal || matches!(word(only), "True" | "False" | "None"),
                [sign, number] => word(sign) == "-" && number.kind == TokenKind::Literal,
                _ => false,
            };
            if is_literal && value.len() < parameter.len() {
                let text = header.get(value[0].start..value[value.len() - 1].end);
                found.extend(text.map(|text| (word(&parameter[0]), text)));
            }
            parameter.clear();
        } else {
            parameter.push(token);
        }
        match token.kind {
            // Commas inside a lambda that is a default value do not separate our parameters.
            _ if is_last || (depth == 0 && word(&token) == "lambda") => break,
            TokenKind::Open | TokenKind::FieldOpen => depth += 1,
            TokenKind::Close | TokenKind::FieldClose => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    found
}
