//! Text to a qualified name.

use std::str::FromStr;

use livescope_syntax::{Tree, parse_expression};

use crate::{Names, QualName};

/// Why text is not a qualified name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// It is not an expression.
    #[error(transparent)]
    Syntax(#[from] livescope_syntax::Error),
    /// It is another kind of expression, such as a call.
    #[error("only a name, its attributes, and its items under a name or a literal have a qualified name")]
    NotAName,
}

impl QualName {
    /// The name of the expression at the root of `tree`.
    pub fn of(tree: &Tree) -> Option<Self> {
        let names = Names::of(tree);
        Some(names.qual_name(names.at(tree.root())?, tree.symbols()))
    }
}

impl FromStr for QualName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::of(&parse_expression(text)?).ok_or(ParseError::NotAName)
    }
}
