//! What a caller can say about a snapshot.

use livescope_qual_names::QualName;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use pyo3::{PyTraverseError, PyVisit};

/// The options of a snapshot. Start from `Options::default()`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Values for parameters, which are keyed whole.
    pub args: Vec<(Py<PyString>, Py<PyAny>)>,
    /// Names, as written, that are neither keyed nor watched. Longer names that start with one go too.
    pub ignore: Vec<QualName>,
    /// If given, `ignore` applies to no parameter or default. These parameters of the target are left out instead.
    pub ignored_parameters: Option<Vec<String>>,
    /// Packages and modules to enter although they are installed.
    pub follow: Vec<String>,
    /// For a class and its subclasses, a function from an instance to the value that is keyed in its place.
    pub hashers: Vec<(Py<PyType>, Py<PyAny>)>,
    /// Whether anything opaque or unwatched is an `OpaqueDependency` error.
    pub strict: bool,
    /// Whether a blind snapshot gives no warning, because the caller says so itself or keeps nothing by it.
    pub quiet: bool,
    /// Whether the caller observes the run, and so learns what `importlib.import_module` loads by a computed name.
    /// Such a call is then not opaque.
    pub observed: bool,
    /// Whether the snapshot is there to detect changes, and not to key a result. Logs and counters are then
    /// covered, and an opaque object is watched by identity and does not blind it.
    pub complete: bool,
    /// Whether to leave out the results that an `lru_cache` holds, even those that were changed in place.
    pub without_memoized_results: bool,
}

impl Options {
    /// For a walk on behalf of another. A memoized result may refer to the wrapper that holds it, without end.
    pub(super) fn for_data() -> Self {
        Self { without_memoized_results: true, ..Self::default() }
    }

    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        for (name, value) in &self.args {
            visit.call(name)?;
            visit.call(value)?;
        }
        for (class, hasher) in &self.hashers {
            visit.call(class)?;
            visit.call(hasher)?;
        }
        Ok(())
    }
}
