//! A weak reference to a Python object that reports the object's death.

use livescope_runtime::object;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::identity_map::WeakKey;

pub(super) struct PyWeakKey(Py<PyWeakrefReference>);

impl PyWeakKey {
    /// `on_death` gets the address that `key` had. Python skips the callback at the recursion limit, so a table
    /// must still check `is_alive`.
    pub(super) fn new(
        key: &Bound<'_, PyAny>,
        on_death: impl Fn(Python<'_>, usize) + Send + Sync + 'static,
    ) -> PyResult<Self> {
        let callback = OnDeath { address: address(key), run: Box::new(on_death) };
        Ok(Self(PyWeakrefReference::new_with(key, callback)?.unbind()))
    }
}

impl WeakKey for PyWeakKey {
    #[inline]
    fn is_alive(&self) -> bool {
        object::is_alive(&self.0)
    }
}

#[inline]
pub(super) fn address(object: &Bound<'_, PyAny>) -> usize {
    object.as_ptr().addr()
}

type Callback = dyn Fn(Python<'_>, usize) + Send + Sync;

#[pyclass(frozen, module = "livescope.cache")]
struct OnDeath {
    address: usize,
    run: Box<Callback>,
}

#[pymethods]
impl OnDeath {
    fn __call__(&self, reference: &Bound<'_, PyAny>) {
        (self.run)(reference.py(), self.address);
    }
}
