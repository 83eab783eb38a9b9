//! What needs the interpreter: the bridge to `ast` objects, and the Python exceptions.

mod deep_stack;
mod exceptions;

pub use deep_stack::with_deep_stack;
pub use exceptions::Exception;
