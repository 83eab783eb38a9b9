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

use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;

pub use cached::Cached;
pub use hashers::register_hasher;
pub use options::Options;
pub use snapshot::{Snapshot, fingerprint};

/// `None` if user code refused. An interrupt, an exit or a lack of memory is still an error.
fn unless_raised<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Option<T>> {
    match result {
        Err(error)
            if error.is_instance_of::<PyException>(py) && !error.is_instance_of::<PyMemoryError>(py) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}
