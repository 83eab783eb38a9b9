//! Running C code that must not reach any Python code.
//!
//! A getter written in C may ask another object, as `TextIOWrapper.name` asks its raw file, and so reach a user's
//! property. That cannot be known in advance. So the thread's remaining recursion depth is temporarily set to zero,
//! and CPython refuses to start any Python function.

use std::ffi::{c_int, c_void};

use pyo3::exceptions::PyRecursionError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::inspectable;

/// The start of `PyThreadState` in `cpython/pystate.h`, which PyO3 leaves opaque.
#[repr(C)]
struct ThreadHead {
    links: [*mut c_void; 3],
    #[cfg(Py_3_13)]
    eval_breaker: usize,
    states: [c_int; STATE_FIELDS],
    recursion_remaining: c_int,
    recursion_limit: c_int,
    #[cfg(all(Py_3_12, not(Py_3_14)))]
    c_recursion_remaining: c_int,
    recursion_headroom: c_int,
}

const STATE_FIELDS: usize = match (cfg!(Py_3_12), cfg!(Py_3_13), cfg!(Py_3_14), cfg!(Py_3_15)) {
    (.., true) => 5,
    (.., true, _) => 4,
    (_, true, ..) => 3,
    (true, ..) => 1,
    _ => 2,
};

/// Restores the thread's remaining recursion depth when it is dropped.
struct Withheld {
    thread: *mut ThreadHead,
    allowance: c_int,
    was_collecting: bool,
}

impl Drop for Withheld {
    fn drop(&mut self) {
        // SAFETY: the state is still that of this thread, which is attached.
        unsafe {
            (*self.thread).recursion_remaining += self.allowance;
            if self.was_collecting {
                ffi::PyGC_Enable();
            }
        }
    }
}

/// The result of `run`, or `None` if it tried to call a Python function, which then did not start.
///
/// Python 3.11 counts calls of built-in functions too, so there those also give `None`.
pub fn without_python_calls<T>(py: Python<'_>, run: impl FnOnce() -> PyResult<T>) -> Option<PyResult<T>> {
    // SAFETY: the thread is attached, so it has a state, which starts as `ThreadHead` does.
    let withheld = unsafe {
        let thread = ffi::PyThreadState_Get().cast::<ThreadHead>();
        let limit = ffi::Py_GetRecursionLimit();
        // In 3.11 a thread adopts a limit that another thread has set only when it reaches its own limit.
        if cfg!(not(Py_3_12)) {
            (*thread).recursion_remaining += limit - std::mem::replace(&mut (*thread).recursion_limit, limit);
        }
        // There is headroom while CPython builds an exception, and it then allows calls past the limit.
        if (*thread).recursion_limit != limit || (*thread).recursion_headroom != 0 {
            return None;
        }
        // In 3.11 any allocation may start the collector, whose finalisers must not be refused.
        let was_collecting = cfg!(not(Py_3_12)) && ffi::PyGC_Disable() != 0;
        Withheld { thread, allowance: std::mem::take(&mut (*thread).recursion_remaining), was_collecting }
    };
    let result = run();
    drop(withheld);
    let result = result.map_err(|error| inspectable(py, error));
    Some(result)
        .filter(|result| !result.as_ref().is_err_and(|error| error.is_instance_of::<PyRecursionError>(py)))
}
