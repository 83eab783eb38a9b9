//! Decorator-aware inspection of Python callables: argument specs, binding, source and bytecode.

mod bind_message;
#[cfg(feature = "python")]
pub mod cpython;
mod partial;
mod signature;

pub use partial::Partial;
pub use signature::{BindError, Binding, Signature};
