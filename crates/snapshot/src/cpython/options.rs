//! What a caller can say about a snapshot.

use livescope_qual_names::QualName;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use pyo3::{PyTraverseError, PyVisit};

/// The options of a snapshot. Start from `Options::default()`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Values for parameters, which count whole.
    pub args: Vec<(Py<PyString>, Py<PyAny>)>,
    /// Names, as written, that neither count nor are watched. Longer names that start with one go too.
    pub ignore: Vec<QualName>,
    /// Packages and modules to enter although they are installed.
    pub follow: Vec<String>,
    /// For a class and its subclasses, a function from an instance to the value that counts in its place.
    pub hashers: Vec<(Py<PyType>, Py<PyAny>)>,
    /// Whether anything opaque or unwatched is an `OpaqueDependency` error.
    pub strict: bool,
}

impl Options {
    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.args.iter().try_for_each(|(name, value)| visit.call(name).and_then(|()| visit.call(value)))?;
        self.hashers
            .iter()
            .try_for_each(|(class, hasher)| visit.call(class).and_then(|()| visit.call(hasher)))
    }
}
