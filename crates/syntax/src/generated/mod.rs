//! Code that `cargo xtask codegen` writes.

pub(crate) mod build;
mod flatten;
pub(crate) mod kinds;
pub mod walker;
