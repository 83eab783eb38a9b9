//! Compiling text again without repeating its warnings.

use crate::intern;
use pyo3::exceptions::PyWarning;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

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
