//! The text that a live function was compiled from, and the way from a tree back to a function.
//!
//! It knows nothing of scopes or of the values that names have. Without the `python` feature it offers
//! [`annotate`], which shows a definition with labels under its spans.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "python"), allow(dead_code))]

pub mod annotate;
#[cfg(feature = "python")]
pub mod cpython;
mod marshal;
mod pyc;
#[doc(hidden)]
pub mod stamp;
#[doc(hidden)]
pub mod terminal;
