//! A Python callable for a Rust closure that borrows from the stack.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::thread::{self, ThreadId};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::enter;

type Closure<'a, 'py> = &'a dyn Fn(&Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>>;

/// A function that is valid only during the call that it was passed to.
#[pyclass(frozen, weakref, module = "livescope._native")]
pub struct Callback {
    /// Points to a [`Closure`] on the stack of `thread`, or is null once that is gone.
    closure: AtomicPtr<()>,
    thread: ThreadId,
}

#[pymethods]
impl Callback {
    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        let closure = self.closure.load(Ordering::Relaxed).cast::<Closure<'_, 'py>>();
        if closure.is_null() || thread::current().id() != self.thread {
            let message =
                "this function can only be called during the call that it was passed to, on that thread";
            return Err(PyRuntimeError::new_err(message));
        }
        // SAFETY: the pointer is cleared before `with_callback` returns. It is still set and this is the same
        // thread, so that call is further up this stack, and stays there until this one returns.
        let closure = unsafe { *closure };
        closure(arguments)
    }
}

/// Calls `run` with a Python callable that forwards to `closure` until `run` returns.
pub fn with_callback<'py, T>(
    py: Python<'py>,
    closure: Closure<'_, 'py>,
    run: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<T> {
    struct ClearOnExit<'a>(&'a AtomicPtr<()>);

    impl Drop for ClearOnExit<'_> {
        fn drop(&mut self) {
            self.0.store(ptr::null_mut(), Ordering::Relaxed);
        }
    }

    let pointer = AtomicPtr::new((&raw const closure).cast_mut().cast());
    let callback = Bound::new(py, Callback { closure: pointer, thread: thread::current().id() })?;
    let _clear = ClearOnExit(&callback.get().closure);
    run(callback.as_any())
}
