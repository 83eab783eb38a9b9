//! `Dependency` and `Change`: what a snapshot lists.

use livescope::snapshot as core;
use pyo3::prelude::*;

/// One name that a snapshot covers.
#[derive(PartialEq, Hash)]
#[pyclass(frozen, eq, hash, module = "livescope")]
pub struct Dependency(core::Dependency);

pub fn listed<'a>(entries: impl Iterator<Item = &'a core::Dependency>) -> Vec<Dependency> {
    entries.cloned().map(Dependency).collect()
}

#[pymethods]
impl Dependency {
    /// The name as written.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// The qualified name of the function that reads it, or of the class or module that holds it.
    #[getter]
    fn owner(&self) -> &str {
        &self.0.owner
    }

    /// Where the name comes from, such as "global", "closure" or "default".
    #[getter]
    fn kind(&self) -> &str {
        self.0.kind.as_str()
    }

    fn __repr__(&self) -> String {
        let core::Dependency { name, owner, kind, value, opaque, unwatched, .. } = &self.0;
        let remarks = [("opaque", opaque), ("unwatched", unwatched)];
        let remarks = remarks.iter().filter_map(|(word, what)| Some(format!("; {word}: {}", what.as_ref()?)));
        format!("<Dependency {name} = {value} ({kind}, in {owner}){}>", remarks.collect::<String>())
    }
}

/// A dependency that changed. `str` gives "cfg.N: 1 -> 2 (read by helper)".
#[derive(PartialEq, Hash)]
#[pyclass(frozen, eq, hash, module = "livescope")]
pub struct Change(pub core::Change);

#[pymethods]
impl Change {
    /// The name as written.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// The qualified name of the function that reads it, or of the class or module that holds it.
    #[getter]
    fn owner(&self) -> &str {
        &self.0.owner
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Change {}>", self.0)
    }
}
