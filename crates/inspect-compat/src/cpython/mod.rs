//! What needs the interpreter: live callables, their source and their bytecode.

mod builtin;
mod callee;
mod chain;
mod declared;
mod function;
mod held;
mod layer;
mod name;
mod registry;
mod stored;

pub use callee::Callee;
pub use layer::{Layer, LayerKind, peel};
pub use registry::register_wrapper;
