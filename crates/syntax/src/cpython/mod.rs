//! What needs the interpreter: the bridge to `ast` objects, and the Python exceptions.

mod classes;
mod constant;
mod deep_stack;
mod exceptions;
mod from_ast;
mod parse;
mod to_ast;
mod warnings;

#[doc(hidden)]
pub use deep_stack::with_deep_stack;
pub use exceptions::Exception;
#[doc(hidden)]
pub use from_ast::from_ast_without_contexts;
pub use from_ast::{Objects, from_ast};
#[doc(hidden)]
pub use parse::with_exact_positions;
pub use parse::{parse_definition, parse_expression, parse_module};
pub use to_ast::to_ast;
#[doc(hidden)]
pub use warnings::without_warnings;
