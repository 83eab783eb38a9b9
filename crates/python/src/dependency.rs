//! `Dependency` and `Change`: what a snapshot lists.

use livescope::manifest as core;
use livescope::snapshot::cpython;
use pyo3::exceptions::PyLookupError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// One name that a snapshot covers.
#[pyclass(frozen, eq, hash, module = "livescope")]
pub struct Dependency {
    /// Without its line, which like the file and the live value does not count for equality.
    entry: core::Dependency,
    value: Option<Py<PyAny>>,
    /// The file in which it is read or held, or None if that is not known.
    #[pyo3(get)]
    file: Option<String>,
    /// The line of its first read. A default or annotation has its function's first line, a member None.
    #[pyo3(get)]
    line: Option<u32>,
}

impl PartialEq for Dependency {
    fn eq(&self, other: &Self) -> bool {
        self.entry == other.entry
    }
}

impl std::hash::Hash for Dependency {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.entry.hash(state);
    }
}

/// Those of the snapshot's distinct dependencies, the target included, that `keeps` accepts.
pub fn listed(
    py: Python<'_>,
    snapshot: &cpython::Snapshot,
    keeps: impl Fn(&core::Dependency) -> bool,
) -> Vec<Dependency> {
    let manifest = snapshot.manifest();
    let dependency = |(index, entry): (Option<usize>, &core::Dependency)| {
        let mut entry = entry.clone();
        let (value, owner) = match index {
            Some(index) => (snapshot.value(index), manifest.owner_of(index)),
            None => (Some(snapshot.target()), manifest.owners.iter().find(|it| it.name == entry.name)),
        };
        let line = entry.line.take().or(owner.and_then(|owner| owner.line));
        let file = owner.and_then(|owner| owner.file.clone());
        Dependency { entry, value: value.map(|value| value.clone_ref(py)), file, line }
    };
    manifest.distinct_indexed().filter(|(_, entry)| keeps(entry)).map(dependency).collect()
}

#[pymethods]
impl Dependency {
    /// The name as written.
    #[getter]
    fn name(&self) -> &str {
        &self.entry.name
    }

    /// The qualified name of the function that reads it, or of the class or module that holds it.
    #[getter]
    fn owner(&self) -> &str {
        &self.entry.owner
    }

    /// Where the name comes from, such as "global", "closure" or "default".
    #[getter]
    fn kind(&self) -> &str {
        self.entry.kind.as_str()
    }

    /// The object that the name had when the snapshot was taken. LookupError if it had none.
    #[getter]
    fn value(&self) -> PyResult<&Py<PyAny>> {
        let core::Dependency { name, value: shown, .. } = &self.entry;
        self.value
            .as_ref()
            .ok_or_else(|| PyLookupError::new_err(format!("{name} has no value: it is {shown}")))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.value)
    }

    fn __repr__(&self) -> String {
        let core::Dependency { name, owner, kind, value, opaque, unwatched, .. } = &self.entry;
        let remarks = [("opaque", opaque), ("unwatched", unwatched)];
        let remarks = remarks.iter().filter_map(|(word, what)| Some(format!("; {word}: {}", what.as_ref()?)));
        format!("<Dependency {name} = {value} ({kind}, in {owner}){}>", remarks.collect::<String>())
    }
}

/// A dependency that changed. `str` gives "cfg.N: 1 -> 2 (read by helper)", with the item,
/// attribute or function that changed inside the value.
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
