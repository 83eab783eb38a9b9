//! Annotations that are computed when they are first read.

use livescope::anno::NodeId;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::keys::{Key, KeySet};

/// Computes the annotations of the nodes of one tree.
pub trait Analysis: Send + Sync {
    /// The keys that a node has. An analysis whose pass writes them into each node's dictionary is not asked.
    fn keys(&self, _py: Python<'_>, _node: NodeId) -> PyResult<KeySet> {
        Ok(KeySet::default())
    }

    /// Whether a node has one key, which may take less work.
    fn has(&self, py: Python<'_>, node: NodeId, key: Key) -> PyResult<bool> {
        Ok(self.keys(py, node)?.contains(key))
    }

    /// The annotation under a key that the node has.
    fn value<'py>(&self, py: Python<'py>, node: NodeId, key: Key) -> PyResult<Bound<'py, PyAny>>;

    /// Visits the held objects for the garbage collector.
    fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError>;
}

/// An [`Analysis`] as an object that the nodes of its tree share.
#[pyclass(frozen, module = "livescope._native.anno")]
pub struct SharedAnalysis(pub Box<dyn Analysis>);

#[pymethods]
impl SharedAnalysis {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

/// One node of an analysis. As a value in a node's dictionary, it is a placeholder for the annotation under that
/// key.
#[pyclass(frozen, module = "livescope._native.anno")]
pub struct Pending {
    pub analysis: Py<SharedAnalysis>,
    pub node: NodeId,
}

impl Pending {
    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self { analysis: self.analysis.clone_ref(py), node: self.node }
    }

    pub fn keys(&self, py: Python<'_>) -> PyResult<KeySet> {
        self.analysis.get().0.keys(py, self.node)
    }

    pub fn has(&self, py: Python<'_>, key: Key) -> PyResult<bool> {
        self.analysis.get().0.has(py, self.node, key)
    }

    pub fn value<'py>(&self, py: Python<'py>, key: Key) -> PyResult<Bound<'py, PyAny>> {
        self.analysis.get().0.value(py, self.node, key)
    }
}

#[pymethods]
impl Pending {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.analysis)
    }
}
