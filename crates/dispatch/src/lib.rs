//! Caches and dispatchers for Python functions that check a guard on every call.
//!
//! All of it needs the interpreter: see `cpython`, behind the `python` feature. This crate does not know how
//! a guard is made. `livescope-snapshot` makes them, and its `Options` can be given wherever a `GuardMaker` is.

#[cfg(feature = "python")]
pub mod cpython;
