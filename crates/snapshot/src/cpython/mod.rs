//! Snapshots of live functions, and the guards that `livescope-dispatch` uses.

mod bookkeeping;
mod classes;
mod guard;
mod hashers;
mod library;
mod options;
mod snapshot;
mod walk;

use livescope_runtime::unless_raised;

pub use hashers::register_hasher;
pub use livescope_dispatch::cpython::Cached;
pub use options::Options;
pub use snapshot::{Snapshot, fingerprint, fingerprint_unless_opaque};
