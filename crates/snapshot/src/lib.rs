//! Fingerprints and guards that cover everything a Python function uses.
//!
//! All of it needs the interpreter: see `cpython`, behind the `python` feature.

#[cfg(feature = "python")]
pub mod cpython;
