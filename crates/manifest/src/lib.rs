//! The stored description of a cache key: reading, writing and comparing. It needs no Python.
//!
//! ```
//! use livescope_manifest::{Manifest, diff};
//!
//! let old = Manifest::from_json(include_str!("../tests/fixtures/before.json"))?;
//! let new = Manifest::from_json(include_str!("../tests/fixtures/after.json"))?;
//! assert_eq!(diff(&old, &new)[0].to_string(), "SHIFT: 1 -> 5 (read by helper)");
//! # Ok::<(), livescope_manifest::ManifestError>(())
//! ```

pub mod contents;
mod diff;
mod json;
mod manifest;

pub use diff::{COMPILED_MEMBER, Change, diff};
pub use json::ManifestError;
pub use manifest::{Dependency, DependencyKind, Manifest, Owner};
