//! Where lambdas start and end.

use std::ops::Range;

use super::tokens::{Dialect, TokenKind, Tokens};

/// A lambda expression in a [`SourceText`](super::SourceText).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lambda {
    start: usize,
    body: usize,
    end: usize,
}

impl Lambda {
    /// The whole expression.
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// What follows the colon.
    pub fn body(&self) -> Range<usize> {
        self.body..self.end
    }
}

/// A lambda whose end has not been seen.
struct Pending {
    start: usize,
    depth: usize,
    body: Option<usize>,
}

/// Every lambda of the text, ordered by where it starts.
pub(super) fn find(text: &[u8]) -> Vec<Lambda> {
    let mut found = Vec::new();
    let mut pending: Vec<Pending> = Vec::new();
    let (mut depth, mut end) = (0_usize, 0);
    let mut finish = |lambda: Pending, end| {
        found.extend(lambda.body.map(|body| Lambda { start: lambda.start, body, end }));
    };
    for token in Tokens::new(text, Dialect::Nested) {
        let word = &text[token.start..token.end];
        let (ends_body, ends_parameters) = match token.kind {
            TokenKind::Close
            | TokenKind::FieldClose
            | TokenKind::SpecStart
            | TokenKind::Newline
            | TokenKind::Semicolon => (true, true),
            TokenKind::Comma | TokenKind::Colon | TokenKind::Assign => (true, false),
            TokenKind::Name => (matches!(word, b"for" | b"async" | b"as" | b"from"), false),
            _ => (false, false),
        };
        let is_over = |lambda: &mut Pending| {
            lambda.depth == depth && if lambda.body.is_some() { ends_body } else { ends_parameters }
        };
        while let Some(lambda) = pending.pop_if(is_over) {
            finish(lambda, end);
        }
        match token.kind {
            TokenKind::Open | TokenKind::FieldOpen => depth += 1,
            TokenKind::Close | TokenKind::FieldClose => depth = depth.saturating_sub(1),
            TokenKind::Name if word == b"lambda" => {
                pending.push(Pending { start: token.start, depth, body: None })
            }
            TokenKind::Colon => {
                if let Some(lambda) = pending.last_mut().filter(|lambda| lambda.depth == depth) {
                    lambda.body = Some(token.end);
                }
            }
            _ => {}
        }
        end = token.end;
    }
    pending.into_iter().for_each(|lambda| finish(lambda, end));
    found.sort_unstable_by_key(|lambda| lambda.start);
    found
}
