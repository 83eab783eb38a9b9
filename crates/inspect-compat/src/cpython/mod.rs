//! What needs the interpreter: live callables, their source and their bytecode.

mod argspecs;
mod bind;
mod builtin;
mod callee;
mod chain;
mod code_reads;
mod declared;
mod decorator;
mod held;
mod layer;
mod registry;
mod source;
mod spec;
mod standard;
mod stored;

pub use argspecs::{argspec, call_args, full_argspec};
pub use bind::bind;
pub use callee::Callee;
pub use code_reads::{Chain, CodeImport, CodeReads, read_bytecode};
pub use decorator::{Unwrapped, rewrap};
#[doc(hidden)]
pub use decorator::{attach_decorator, forwarding_target, initialise_decorator};
pub use layer::{Layer, LayerKind, peel};
pub use livescope_source::cpython::function_source;
#[doc(hidden)]
pub use registry::{Description, Registration};
pub use registry::{register_followed_wrapper, register_wrapper};
pub use source::{Source, class_source};
pub use standard::signature;
