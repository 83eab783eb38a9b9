//! What every name in a live Python function refers to, and whether a cached result still holds.
//!
//! Each module is a crate of its own. With no features they need no Python:
//!
//! ```
//! use livescope::activity::Activity;
//!
//! let tree = livescope::syntax::parse_module("def area(r):\n    return math.pi * r ** 2\n")?;
//! let reads = Activity::of(&tree).into_reads(&tree);
//! let names: Vec<_> = reads.iter().map(|(id, _)| reads.qual_name(id).to_string()).collect();
//! assert_eq!(names, ["math", "math.pi", "r"]);
//! # Ok::<(), livescope::syntax::Error>(())
//! ```
//!
//! The `python` feature adds `resolve`, `Snapshot` and `fingerprint`, which work on live functions.

pub use livescope_activity as activity;
pub use livescope_anno as anno;
pub use livescope_bytecode as bytecode;
pub use livescope_cache as cache;
pub use livescope_convert as convert;
pub use livescope_digest as digest;
pub use livescope_dispatch as dispatch;
pub use livescope_flow as flow;
pub use livescope_guard as guard;
pub use livescope_inspect_compat as inspect;
pub use livescope_installed as installed;
pub use livescope_live_values as live_values;
pub use livescope_manifest as manifest;
pub use livescope_memory as memory;
pub use livescope_namespace as namespace;
pub use livescope_observe as observe;
pub use livescope_qual_names as qual_names;
pub use livescope_rules as rules;
pub use livescope_snapshot as snapshot;
pub use livescope_source as source;
pub use livescope_syntax as syntax;

#[cfg(feature = "python")]
pub use {
    live_values::cpython::{Options as ResolveOptions, Reference, Resolution, resolve},
    pyo3,
    snapshot::cpython::{Options as SnapshotOptions, Snapshot, fingerprint},
};
