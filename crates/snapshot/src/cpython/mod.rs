//! Snapshots of live functions, and the cache that is built on them.

mod bookkeeping;
mod cached;
mod classes;
mod guard;
mod hashers;
mod library;
mod options;
mod snapshot;
mod walk;

use livescope_runtime::unless_raised;

pub use cached::Cached;
pub use hashers::register_hasher;
pub use options::Options;
pub use snapshot::{Snapshot, fingerprint};
