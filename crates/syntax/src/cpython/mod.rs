//! What needs the interpreter: the bridge to `ast` objects, and the Python exceptions.

mod exceptions;

pub use exceptions::Exception;
