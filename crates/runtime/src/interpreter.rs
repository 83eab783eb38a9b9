//! Which interpreter this is, and whether it still runs.

use pyo3::exceptions::PyImportError;
use pyo3::ffi;
use pyo3::prelude::*;

/// An `ImportError` in a subinterpreter.
///
/// Classes and strings are kept in statics, for the whole process. Those of a subinterpreter would be used in
/// the main one, even after they have been torn down.
pub fn require_main_interpreter(_py: Python<'_>) -> PyResult<()> {
    // SAFETY: the thread is attached, so it has an interpreter. The pointers are only compared.
    if unsafe { ffi::PyInterpreterState_Get() == ffi::PyInterpreterState_Main() } {
        return Ok(());
    }
    Err(PyImportError::new_err(
        "livescope can only be imported in the main interpreter, not in a subinterpreter",
    ))
}

/// The same error, made safe to inspect in a `__del__` that runs at exit.
///
/// PyO3 builds an exception object lazily, and attaches to the interpreter again to do so. That panics during
/// shutdown. Raising and catching the error builds the object without attaching.
pub fn inspectable(py: Python<'_>, error: PyErr) -> PyErr {
    // SAFETY: it only reads a flag.
    if unsafe { ffi::Py_IsInitialized() } != 0 {
        return error;
    }
    error.restore(py);
    PyErr::fetch(py)
}
