//! What every name in a live Python function refers to, and whether a cached result still holds.

pub use livescope_activity as activity;
pub use livescope_anno as anno;
pub use livescope_cache as cache;
pub use livescope_inspect_compat as inspect;
pub use livescope_live_values as live_values;
pub use livescope_namespace as namespace;
pub use livescope_qual_names as qual_names;
pub use livescope_snapshot as snapshot;
pub use livescope_syntax as syntax;
