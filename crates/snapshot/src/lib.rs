//! Fingerprints, guards and caches that cover everything a Python function uses.
//!
//! Taking a snapshot needs the interpreter: see `cpython`, behind the `python` feature. Reading and
//! comparing the manifests that snapshots write does not.
//!
//! ```
//! use livescope_snapshot::{Manifest, diff};
//!
//! let old = Manifest::from_json(include_str!("../tests/fixtures/before.json"))?;
//! let new = Manifest::from_json(include_str!("../tests/fixtures/after.json"))?;
//! assert_eq!(diff(&old, &new)[0].to_string(), "SHIFT: 1 -> 5 (read by helper)");
//! # Ok::<(), livescope_snapshot::ManifestError>(())
//! ```

// The graph and the search for distributions are pure and tested as such, but only a walk uses them.
#![cfg_attr(not(feature = "python"), allow(dead_code))]

mod contents;
#[cfg(feature = "python")]
pub mod cpython;
mod diff;
mod digest;
mod graph;
mod installed;
mod json;
mod large;
mod manifest;
mod tag;

pub use diff::{Change, diff};
pub use digest::{Digest, Fingerprint};
pub use json::ManifestError;
pub use manifest::{Dependency, DependencyKind, Manifest, Owner};
