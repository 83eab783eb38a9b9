//! Extra C stack for calls into CPython that recurse as deeply as their input is nested.

use std::{panic, thread};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::{Exception, park_at_exit};

/// What a new thread gets on top of the request: CPython keeps a margin below its own limit.
const HEADROOM: usize = 1 << 20;

/// Runs `work` with at least `needed_bytes` of stack: here if there is room, else on a new thread.
///
/// It has to be a real thread, because CPython 3.14 checks the stack pointer against the bounds of the
/// thread's own stack. So `work` must not depend on thread-local or context variables.
pub fn with_deep_stack<T: Send>(
    py: Python<'_>,
    needed_bytes: usize,
    work: impl FnOnce(Python<'_>) -> PyResult<T> + Send,
) -> PyResult<T> {
    if stacker::remaining_stack().is_some_and(|remaining| remaining >= needed_bytes) {
        return work(py);
    }
    let outcome = py.detach(|| {
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(needed_bytes.saturating_add(HEADROOM));
            builder
                .spawn_scoped(scope, || {
                    park_at_exit();
                    Python::try_attach(work)
                })
                .map(|worker| worker.join())
        })
    });
    match outcome {
        Ok(Ok(Some(result))) => result,
        Ok(Ok(None)) => Err(PyRuntimeError::new_err("the interpreter is shutting down")),
        Ok(Err(payload)) => panic::resume_unwind(payload),
        Err(error) => Err(Exception::LimitExceeded.new_err(
            py,
            format!("the code is nested so deeply that it needs {needed_bytes} bytes of stack: {error}"),
        )),
    }
}
