//! Python text to a numbered syntax tree: cutting, parsing, limits and a bridge to `ast`.
//!
//! ```
//! use livescope_syntax::{Kind, parse_expression};
//!
//! let tree = parse_expression("np.linalg.norm(x)")?;
//! let names = tree.nodes().filter(|&node| tree.kind(node) == Kind::Name);
//! let columns: Vec<_> = names.map(|node| tree.start(node).column).collect();
//! assert_eq!(columns, [0, 15]);
//! # Ok::<(), livescope_syntax::Error>(())
//! ```

// Only the bridge to `ast` reads the names in the node tables.
#![cfg_attr(not(feature = "python"), allow(dead_code))]

mod builder;
mod constant;
#[cfg(feature = "python")]
pub mod cpython;
mod error;
mod fixups;
mod flatten;
mod generated;
mod layout;
pub mod limits;
mod lower;
mod mangle;
mod parse;
mod quick_tokens;
mod repr;
mod snippet;
mod symbols;
pub mod text;
mod tree;

pub use builder::{Builder, Draft, Value};
pub use constant::Constant;
pub use error::Error;
use generated::fields as field;
pub use generated::kinds::Kind;
pub use generated::walker::*;
pub use mangle::mangle;
pub use parse::{parse_definition, parse_expression, parse_module};
pub use rustpython_ast as ast;
pub use symbols::{Symbol, Symbols};
pub use tree::{Access, Position, Tree};
