//! Which exceptions of a user's code may be turned into an answer, such as "unresolved" or "opaque".

use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyMemoryError, PyRecursionError, PyValueError};
use pyo3::prelude::*;

use crate::inspectable;

/// A `RecursionError` is the user's if their code had this many calls to spare, or half of a low limit.
const AMPLE_CALLS: usize = 500;
const AMPLE_STACK_BYTES: usize = 128 << 10;

/// Whether `error` was caused by the code that raised it, and so may be swallowed.
///
/// An interrupt, an exit, a lack of memory and a stack that the caller had nearly used up are not. Swallowing them
/// would make an answer depend on when it was asked for.
pub fn is_user_error(py: Python<'_>, error: &PyErr) -> bool {
    error.is_instance_of::<PyException>(py)
        && !error.is_instance_of::<PyMemoryError>(py)
        && (!error.is_instance_of::<PyRecursionError>(py) || has_ample_stack(py).unwrap_or(false))
}

/// Keeps a [user's error](is_user_error) as the inner result. Any other error is the outer one.
#[inline]
pub fn catch_user_error<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<PyResult<T>> {
    match result.map_err(|error| inspectable(py, error)) {
        Err(error) if !is_user_error(py, &error) => Err(error),
        result => Ok(result),
    }
}

/// `None` in place of a [user's error](is_user_error).
#[inline]
pub fn unless_raised<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Option<T>> {
    catch_user_error(py, result).map(Result::ok)
}

/// As `result.ok()`, for code that cannot return an error. A Ctrl-C is signalled again, so it is raised soon after.
#[inline]
pub fn without_losing_interrupt<T>(py: Python<'_>, result: PyResult<T>) -> Option<T> {
    if result.as_ref().is_err_and(|error| error.is_instance_of::<PyKeyboardInterrupt>(py)) {
        // SAFETY: it only sets a flag, and may be called from anywhere.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
    result.ok()
}

#[cold]
fn has_ample_stack(py: Python<'_>) -> PyResult<bool> {
    let sys = py.import("sys")?;
    let limit: usize = sys.call_method0("getrecursionlimit")?.extract()?;
    // `_getframe` raises `ValueError` if fewer calls than that are running.
    let frame = sys.call_method1("_getframe", (limit - AMPLE_CALLS.min(limit / 2),));
    Ok(frame.is_err_and(|error| error.is_instance_of::<PyValueError>(py))
        && stacker::remaining_stack().is_none_or(|bytes| bytes >= AMPLE_STACK_BYTES))
}
