//! Snapshots of live functions.
//!
//! ```python
//! cfg = SimpleNamespace(n=1, debug=False)
//! TABLE = [1, 2]
//! def helper(i): return TABLE[i]
//! def kernel(): return helper(cfg.n)
//! ```
//!
//! | term | meaning | here |
//! | --- | --- | --- |
//! | target | what the caller gave | `kernel` |
//! | definition | a function, class or module. The user's are entered; a library's are keyed by name and version | `kernel`, `helper` |
//! | dependency | a name that a definition reads, with its value | `helper`, `cfg.n`, `TABLE` |
//! | whole | keyed with all that it holds | `TABLE`, since `i` is unknown, but not `cfg` |
//! | stand-in | a value that is keyed in place of an object, as a hasher or `__reduce__` gives it | |
//! | opaque, blind | what no key can describe, and a snapshot that has met such a thing | |
//!
//! What a function reads (`names`) and what an object holds (`values`) are plain functions. Each looks at objects
//! through a `Reader`, which records the guard, and tells a `Sink` what it found, which builds the key and the
//! manifest. `deferred` holds what can be decided only once all code has been seen, and `walk` drives it all.

mod baselines;
mod blind;
mod bookkeeping;
mod deferred;
mod hashers;
mod names;
mod options;
mod reader;
mod recheck;
mod scalar;
mod sink;
mod snapshot;
mod target;
mod values;
mod walk;
mod watch;

pub use baselines::MemoizingRun;
pub use bookkeeping::STORE_ATTRIBUTE;
pub use hashers::register_hasher;
pub use options::Options;
pub use snapshot::{Snapshot, fingerprint};
pub use watch::{Role, Watched, watch};

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;
