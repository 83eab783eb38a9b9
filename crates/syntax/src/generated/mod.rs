//! Code that `cargo xtask codegen` writes.

pub(crate) mod build;
pub(crate) mod fields;
mod flatten;
pub(crate) mod kinds;
pub mod walker;
