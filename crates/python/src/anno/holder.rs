//! The object in which a node keeps its annotations.

use std::sync::OnceLock;

use livescope::anno::NodeId;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyType};
use pyo3::{PyTraverseError, PyVisit};

use crate::tree::TreeSource;

/// These name the running program's own objects, which a copy of the tree must go on naming.
const LIVE_KEYS: [&str; 3] = ["live_val", "type", "reference"];

/// The annotations of one node, by key.
#[pyclass(frozen, mapping, module = "livescope.anno")]
pub struct Annotations {
    contents: OnceLock<Contents>,
    /// Where a node of `Resolution.tree` gets its contents.
    source: Option<(Py<TreeSource>, NodeId)>,
}

pub(super) struct Contents {
    pub entries: Py<PyDict>,
    /// What the `live_values` pass last wrote, which a later run must not take for the caller's word.
    pub inferred: Py<PyDict>,
}

impl Annotations {
    #[inline]
    pub fn pending(source: Py<TreeSource>, node: NodeId) -> Self {
        Self { contents: OnceLock::new(), source: Some((source, node)) }
    }

    pub(super) fn contents(&self, py: Python<'_>) -> PyResult<&Contents> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let (source, node) = self.source.as_ref().expect("a holder has contents or a source");
        let [entries, inferred] = source.get().annotations(py, *node)?.map(Bound::unbind);
        Ok(self.contents.get_or_init(|| Contents { entries, inferred }))
    }

    pub(super) fn entries<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyDict>> {
        Ok(self.contents(py)?.entries.bind(py))
    }
}

#[pymethods]
impl Annotations {
    #[new]
    pub fn new(entries: Bound<'_, PyDict>) -> Self {
        let contents = Contents { inferred: PyDict::new(entries.py()).unbind(), entries: entries.unbind() };
        Self { contents: contents.into(), source: None }
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.entries(key.py())?.as_any().get_item(key)
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.entries(key.py())?.set_item(key, value)
    }

    fn __delitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        self.entries(key.py())?.del_item(key)
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.entries(key.py())?.contains(key)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.entries(py)?.len())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.entries(py)?.try_iter()
    }

    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.entries(py)?.call_method0("keys")
    }

    fn items<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.entries(py)?.call_method0("items")
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Annotations({})", self.entries(py)?.repr()?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyDict>,))> {
        Ok((py.get_type::<Self>(), (self.entries(py)?.copy()?,)))
    }

    fn __deepcopy__(&self, memo: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = memo.py();
        let (deepcopy, copied) = (py.import("copy")?.getattr("deepcopy")?, PyDict::new(py));
        for (key, value) in self.entries(py)?.copy()? {
            let is_live = key.extract::<&str>().is_ok_and(|key| LIVE_KEYS.contains(&key));
            copied.set_item(key, if is_live { value } else { deepcopy.call1((value, memo))? })?;
        }
        let twin = Self::new(copied);
        twin.contents(py)?.inferred.bind(py).update(self.contents(py)?.inferred.bind(py).as_mapping())?;
        Ok(twin)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.source.as_ref().map(|(source, _)| source))?;
        visit.call(self.contents.get().map(|contents| &contents.entries))?;
        visit.call(self.contents.get().map(|contents| &contents.inferred))
    }
}
