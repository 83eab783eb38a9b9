//! Resolving live functions.

mod analysis;
mod annotations;
mod context;
mod enclosing;
mod environment;
mod frame;
mod imports;
mod options;
mod private_class;
mod reference;
mod resolution;

pub use analysis::Analysis;
pub use context::Context;
use environment::FunctionEnvironment;
#[doc(hidden)]
pub use environment::is_descriptor;
#[doc(hidden)]
pub use imports::{absolute_name, import};
pub use options::Options;
pub use reference::{Reference, fully_qualified_name};
pub use resolution::{Resolution, resolve};
