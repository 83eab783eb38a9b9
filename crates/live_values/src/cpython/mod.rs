//! Resolving live functions.

mod analysis;
mod annotations;
mod environment;
mod frame;
mod imports;
mod options;
mod private_class;
mod reference;
mod resolution;

pub use analysis::Analysis;
pub use environment::FunctionEnvironment;
pub use imports::{absolute_name, import};
pub use options::Options;
pub use reference::{Reference, fully_qualified_name};
pub use resolution::{Resolution, resolve};
