//! What needs the interpreter: the bridge to `ast` objects, and the Python exceptions.

mod classes;
mod constant;
mod deep_stack;
mod exceptions;
mod from_ast;
mod parse;
mod to_ast;
mod warnings;

pub use deep_stack::with_deep_stack;
pub use exceptions::Exception;
pub use from_ast::{Objects, from_ast, from_ast_without_contexts};
pub use parse::{parse_definition, parse_expression, parse_module, with_exact_positions};
pub use to_ast::to_ast;
pub use warnings::without_warnings;
