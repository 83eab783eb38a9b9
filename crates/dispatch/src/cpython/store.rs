//! Who owns entries. A function owns its own, so that a result which refers to it makes a collectable cycle.

use std::sync::Arc;

use ahash::AHashMap;
use livescope_runtime::{Lock, intern};
use livescope_snapshot::cpython::STORE_ATTRIBUTE;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::entry::{Entry, discard_all};

/// By their addresses.
pub(super) type Entries = Lock<AHashMap<usize, Arc<Entry>>>;

/// The results that livescope keeps for one function.
#[derive(Default)]
#[pyclass(frozen, module = "livescope")]
pub(super) struct ResultStore {
    /// Its owner's address. `functools.wraps` copies the attribute to other functions, which must not use it.
    function: Option<usize>,
    pub entries: Arc<Entries>,
}

impl ResultStore {
    pub fn of<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Bound<'py, Self>> {
        let (py, address) = (function.py(), Some(function.as_ptr().addr()));
        let (name, dict) =
            (intern!(py, STORE_ATTRIBUTE), function.getattr(intern!(py, "__dict__"))?.cast_into::<PyDict>()?);
        let fresh = Bound::new(py, Self { function: address, entries: Arc::default() })?;
        with_critical_section(&dict, || match dict.get_item(name)?.map(Bound::cast_into::<Self>) {
            Some(Ok(store)) if store.get().function == address => Ok(store),
            _ => dict.set_item(name, &fresh).map(|()| fresh),
        })
    }

    fn empty(&self, py: Python<'_>) {
        discard_all(py, self.entries.with(py, std::mem::take).into_values().collect());
    }
}

#[pymethods]
impl ResultStore {
    /// A copy of the function starts without results, and can be loaded without livescope.
    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, Bound<'py, PyTuple>) {
        (py.get_type::<PyTuple>(), PyTuple::empty(py))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.entries
            .traverse(visit, |entries, visit| entries.values().try_for_each(|entry| entry.traverse(visit)))
    }

    fn __clear__(&self, py: Python<'_>) {
        self.empty(py);
    }
}

impl Drop for ResultStore {
    fn drop(&mut self) {
        Python::try_attach(|py| self.empty(py));
    }
}
