//! Decorator-aware inspection of Python callables: argument specs, binding and source.

mod argspec;
mod bind_message;
#[cfg(feature = "python")]
pub mod cpython;
mod partial;
mod signature;

pub use argspec::{ArgSpec, ArgSpecError};
pub use partial::Partial;
pub use signature::{BindError, Binding, Signature};
