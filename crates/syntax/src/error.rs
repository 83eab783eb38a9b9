//! The errors of parsing.

use crate::Position;
use crate::limits::{MAX_DEPTH, MAX_OPERATORS, MAX_TEXT_BYTES};

/// Why text could not be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not Python, or is newer than the parser.
    #[error("{message} (line {}, column {})", position.line, position.column)]
    Syntax {
        /// The parser's message.
        message: String,
        /// Where it stopped.
        position: Position,
    },
    /// The parser is known to get this text wrong; only the interpreter's parser can read it.
    #[error("{construct} needs a Python interpreter to be parsed (line {}, column {})", position.line, position.column)]
    NeedsInterpreter {
        /// What it would misread.
        construct: &'static str,
        /// Where that starts.
        position: Position,
    },
    /// The tree is deeper than [`MAX_DEPTH`].
    #[error("the code is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// One unbroken expression has more than [`MAX_OPERATORS`] parts.
    #[error("the code has an unbroken expression of more than {MAX_OPERATORS} parts")]
    TooManyOperators,
    /// The text is longer than [`MAX_TEXT_BYTES`].
    #[error("the code is longer than {MAX_TEXT_BYTES} bytes")]
    TooLong,
}

impl Error {
    /// Whether the text is past a documented limit, as opposed to being unreadable.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::TooDeep | Self::TooManyOperators | Self::TooLong)
    }
}
