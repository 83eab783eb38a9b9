//! A weak reference to a Python object that reports the object's death.

use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::identity_map::WeakKey;

pub(super) struct PyWeakKey(Py<PyWeakrefReference>);

impl PyWeakKey {
    /// `on_death` gets the address that `key` had. Python skips it at the recursion limit, so a table
    /// must still ask `is_alive`.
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
        let reference = self.0.as_ptr().cast::<ffi::PyWeakReference>();
        // SAFETY: we own a weak reference object. CPython sets its `wr_object` to `None` when the referent
        // dies, atomically where there is no GIL. The pointer is only compared.
        unsafe {
            AtomicPtr::from_ptr(&raw mut (*reference).wr_object).load(Ordering::Acquire) != ffi::Py_None()
        }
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
