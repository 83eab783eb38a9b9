//! Attributes that a check of an object's dictionary passes over.

use pyo3::prelude::*;
use pyo3::types::PyString;

/// Names of attributes, each of which starts with an underscore.
#[derive(PartialEq, Eq, Hash)]
pub struct SkippedNames(pub &'static [&'static str]);

impl SkippedNames {
    /// Whether `name` is among them.
    #[inline]
    pub fn has(&self, name: &Bound<'_, PyAny>) -> bool {
        let name = name.cast_exact::<PyString>().ok().and_then(|name| name.to_str().ok());
        name.is_some_and(|name| name.starts_with('_') && self.0.contains(&name))
    }
}
