//! Layered name look-up, and attribute access that says what code it may run.

#[cfg(feature = "python")]
pub mod cpython;
mod lookup;

pub use lookup::{Evaluate, Lookup, UnknownEvaluate};
