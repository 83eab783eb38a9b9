//! What needs the interpreter: live callables and their source.

mod argspecs;
mod bind;
mod builtin;
mod callee;
mod chain;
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
pub use decorator::{Unwrapped, rewrap};
#[doc(hidden)]
pub use decorator::{attach_decorator, forwarding_target, initialise_decorator};
pub use layer::{Layer, LayerKind, peel};
pub use registry::register_wrapper;
#[doc(hidden)]
pub use registry::{Description, Registration};
pub use source::{Source, class_source};
pub use standard::signature;
