//! Resolving live functions.

mod analysis;
mod annotations;
mod context;
mod enclosing;
mod environment;
mod imports;
mod options;
mod reference;
mod resolution;
mod tree_values;
mod variables;

pub use analysis::Analysis;
pub use context::Context;
pub use enclosing::is_lost_variable;
use environment::FunctionEnvironment;
#[doc(hidden)]
pub use imports::{absolute_name, import};
pub use options::Options;
pub use reference::{Reference, fully_qualified_name};
pub use resolution::{Resolution, resolve};
#[doc(hidden)]
pub use tree_values::{NodeValues, resolve_tree};
