//! The object in which a node keeps its annotations.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyType};
use pyo3::{PyTraverseError, PyVisit};

/// These name the running program's own objects, which a copy of the tree must go on naming.
const LIVE_KEYS: [&str; 3] = ["live_val", "type", "reference"];

/// The annotations of one node, by key.
#[pyclass(frozen, mapping, module = "livescope.anno")]
pub struct Annotations {
    entries: OnceLock<Py<PyDict>>,
}

impl Annotations {
    pub fn entries<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyDict>> {
        Ok(self.entries.get_or_init(|| PyDict::new(py).unbind()).bind(py))
    }
}

#[pymethods]
impl Annotations {
    #[new]
    pub fn new(entries: Py<PyDict>) -> Self {
        Self { entries: entries.into() }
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
        Ok(Self::new(copied.unbind()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.entries.get())
    }
}
