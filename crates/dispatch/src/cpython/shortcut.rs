//! The frequent case of a host's wrapper, without its Python frame.
//!
//! ```python
//! def wrapper(*args, **kwargs):
//!     entry = cached(fn)        # a list, which the wrapper fills on first use
//!     if entry and not kwargs:
//!         return entry[0](*args)
//!     ...
//! ```

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use livescope_runtime::{bind_like_function, enter, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::vectorcall::{self, Arguments, FastCall, Slot};
use super::{Cached, Object};

/// Calls the first item of `cached(target)` while that is a hit, and otherwise `wrapper`.
#[pyclass(frozen, dict, weakref, immutable_type, module = "livescope")]
pub struct Shortcut {
    #[pyo3(get, name = "_wrapper")]
    wrapper: Py<PyAny>,
    cached: Py<Cached>,
    target: Py<PyAny>,
    is_disabled: AtomicBool,
    vectorcall: Slot<Self>,
}

impl FastCall for Shortcut {
    fn slot(&self) -> &Slot<Self> {
        &self.vectorcall
    }

    #[inline]
    fn try_hit<'py>(&self, py: Python<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        if !arguments.names.is_empty() || self.is_disabled.load(Relaxed) {
            return Ok(None);
        }
        enter()?;
        let target = Arguments { positional: std::slice::from_ref(self.target.bind(py)), ..arguments };
        let entry = self.cached.get().try_hit(py, target)?;
        let function = entry.and_then(|entry| entry.cast::<PyList>().ok()?.iter().next());
        function.map(|function| vectorcall::call(&function, arguments.positional)).transpose()
    }
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(py: Python<'_>, wrapper: Py<PyAny>, cached: Py<Cached>, target: Py<PyAny>) -> PyResult<Py<Self>> {
        let is_disabled = AtomicBool::new(false);
        let this = Bound::new(py, Self { wrapper, cached, target, is_disabled, vectorcall: Slot::new() })?;
        vectorcall::enable(&this);
        Ok(this.unbind())
    }

    /// Sends every call to the wrapper from now on.
    fn _disable(&self) {
        self.is_disabled.store(true, Relaxed);
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        self.wrapper.bind(args.py()).call(args, kwargs)
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<Object<'py>>,
        _owner: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        bind_like_function(this.into_any(), instance)
    }

    /// It pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<guarded {}>", self.target.bind(py).repr()?.to_string_lossy()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.wrapper)?;
        visit.call(&self.cached)?;
        visit.call(&self.target)
    }
}
