//! A disk cache of function results. A hit needs both an equal key and a current trace.
//!
//! Listing and pruning a store need no Python. Making calls does: see `cpython`, behind the `python` feature.
//!
//! ```
//! let functions = livescope_memory::summarize(&livescope_memory::scan("no such folder".as_ref()));
//! assert!(functions.is_empty());
//! ```

// Only calls write to a store.
#![cfg_attr(not(feature = "python"), allow(dead_code))]

#[cfg(feature = "python")]
pub mod cpython;
mod entry;
mod inventory;
mod store;

pub use inventory::{FunctionSummary, StoredEntry, prune, remove_leftovers, scan, summarize};
