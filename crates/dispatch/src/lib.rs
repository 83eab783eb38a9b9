//! Caches and dispatchers for Python functions that check a guard on every call.
//!
//! All of it needs the interpreter: see `cpython`, behind the `python` feature.

#[cfg(feature = "python")]
pub mod cpython;
