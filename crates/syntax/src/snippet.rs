//! A piece of a file, wrapped so that it parses on its own.

use std::borrow::Cow;

use crate::Position;
use crate::text::{Definition, is_indented};

/// What was put around the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Module,
    Expression,
    Statement,
    /// An indented statement sits under an `if`, so that its strings and columns stay as they are.
    IndentedStatement,
    /// A lambda sits in parentheses, since it may span lines.
    Lambda,
}

pub(crate) struct Snippet<'a> {
    pub text: Cow<'a, str>,
    pub framing: Framing,
    /// Where the unframed text starts in its file.
    origin: Position,
}

impl<'a> Snippet<'a> {
    pub fn whole(text: &'a str, framing: Framing) -> Self {
        let text = if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n").into()
        } else {
            text.into()
        };
        Self { text, framing, origin: Position { line: 1, column: 0 } }
    }

    pub fn of(definition: &'a Definition) -> Self {
        let (text, (line, column)) = (definition.text(), definition.start());
        let (framing, text) = if definition.is_lambda() {
            (Framing::Lambda, ["(", text, "\n)"].concat().into())
        } else if is_indented(text) {
            (Framing::IndentedStatement, ["if 1:\n", text].concat().into())
        } else {
            (Framing::Statement, text.into())
        };
        Self { text, framing, origin: Position { line, column } }
    }

    pub fn is_expression(&self) -> bool {
        matches!(self.framing, Framing::Expression | Framing::Lambda)
    }

    /// Converts a position in the wrapped text to one in the file.
    pub fn in_file(&self, Position { line, column }: Position) -> Position {
        let added_lines = u32::from(self.framing == Framing::IndentedStatement);
        let is_shifted = self.framing == Framing::Lambda && line == 1;
        Position {
            line: (line + self.origin.line).saturating_sub(1 + added_lines),
            column: if is_shifted { (column + self.origin.column).saturating_sub(1) } else { column },
        }
    }
}
