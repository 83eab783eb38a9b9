//! Giving warnings, and compiling text again without repeating its own.

use std::ffi::CString;

use crate::intern;
use pyo3::exceptions::{PyRuntimeWarning, PyWarning};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Gives a `RuntimeWarning` at the user's line, past the frames of an integration and of joblib.
pub fn warn_user(py: Python<'_>, message: &str) -> PyResult<()> {
    // There is no frame if the program that embeds Python is the caller.
    let (mut frame, mut level) = (crate::unless_raised(py, py.import("sys")?.call_method0("_getframe"))?, 1);
    while let Some(current) = frame.filter(|frame| !frame.is_none()) {
        let module = current.getattr("f_globals")?.call_method1("get", ("__name__",))?;
        if !module.extract::<&str>().is_ok_and(|it| it.starts_with("livescope.") || it.starts_with("joblib."))
        {
            break;
        }
        (frame, level) = (Some(current.getattr("f_back")?), level + 1);
    }
    let message = CString::new(message.replace('\0', "\\0"))?;
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, level)
}

/// Calls `run` with warnings about `file_name` ignored. Unlike `catch_warnings`, it leaves other threads alone.
pub fn without_warnings<T>(
    py: Python<'_>,
    file_name: &str,
    run: impl FnOnce() -> PyResult<T>,
) -> PyResult<T> {
    let warnings = py.import(intern!(py, "warnings"))?;
    // Where filters belong to a context, `warnings.filters` is not the list in force.
    let filters = match warnings.getattr_opt(intern!(py, "_get_filters"))? {
        Some(current) => current.call0()?,
        None => warnings.getattr(intern!(py, "filters"))?,
    };
    let category = py.get_type::<PyWarning>();
    let module = py.import(intern!(py, "re"))?.call_method1(intern!(py, "compile"), (file_name,))?;
    let filter: Bound<'_, PyTuple> = ("ignore", py.None(), category, module, 0).into_pyobject(py)?;
    filters.call_method1(intern!(py, "insert"), (0, &filter))?;
    let result = run();
    // It is already gone if another thread reset the filters.
    let _ = filters.call_method1(intern!(py, "remove"), (filter,));
    result
}
