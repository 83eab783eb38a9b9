//! What needs the interpreter: the bridge to `ast` objects.

mod classes;
mod constant;
mod from_ast;
mod parse;
mod to_ast;

pub use from_ast::{Objects, from_ast};
#[doc(hidden)]
pub use from_ast::{Reading, from_ast_with};
use livescope_runtime::Exception;
#[doc(hidden)]
pub use parse::with_exact_positions;
pub use parse::{parse_definition, parse_expression, parse_module};
#[doc(hidden)]
pub use to_ast::keep_constants;
pub use to_ast::to_ast;
