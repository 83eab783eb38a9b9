//! Layered name look-up, and attribute access that says what code it may run.

#[cfg(feature = "python")]
pub mod cpython;
mod layer;
mod lookup;
mod namespace;

pub use layer::{Cells, Layer, Members, NameError};
pub use lookup::{Evaluate, Lookup, UnknownEvaluate};
pub use namespace::Namespace;
