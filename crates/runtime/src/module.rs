//! The modules that are loaded. Nothing here imports one, or runs its code.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType};

/// `sys.modules`. It is empty once the interpreter, at exit, has let go of it.
#[inline]
pub fn all(py: Python<'_>) -> Bound<'_, PyDict> {
    // SAFETY: the thread is attached, and the call gives null or a borrowed reference. It sets no error.
    // `PyImport_GetModuleDict` would abort the process late in finalisation.
    let modules = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PySys_GetObject(c"modules".as_ptr())) };
    modules.and_then(|modules| modules.cast_into().ok()).unwrap_or_else(|| PyDict::new(py))
}

/// `sys.modules.get(name)`, where the `None` that blocks an import counts as no module.
pub fn loaded<'py>(py: Python<'py>, name: impl IntoPyObject<'py>) -> Option<Bound<'py, PyAny>> {
    all(py).get_item(name).ok()?.filter(|module| !module.is_none())
}

/// A class of a module. One that is not loaded has no instances, so there is no need to import it.
pub fn loaded_class<'py>(
    module: &Bound<'py, PyString>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyType>> {
    loaded(module.py(), module)?.cast::<PyModule>().ok()?.dict().get_item(name).ok()??.cast_into().ok()
}

/// Whether this is the placeholder that `lazy import` binds until the name is first read.
#[inline]
pub fn is_lazy_import(_value: &Bound<'_, PyAny>) -> bool {
    #[cfg(Py_3_15)]
    return _value.get_type_ptr() == &raw mut crate::exports::PyLazyImport_Type;
    #[cfg(not(Py_3_15))]
    false
}
