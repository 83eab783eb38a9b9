//! What needs the interpreter: live callables, their source and their bytecode.

mod builtin;
mod bytecode;
mod callee;
mod chain;
mod declared;
mod function;
mod held;
mod layer;
mod name;
mod registry;
mod source;
mod stored;

pub use bytecode::{Chain, CodeImport, CodeReads, read_bytecode};
pub use callee::Callee;
pub use layer::{Layer, LayerKind, peel};
pub use registry::register_wrapper;
pub use source::{class_source, function_source};
