//! What a call from Python does before it runs any Python code itself.

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;

use super::park_at_exit;

/// Enough for one more round of our frames and CPython's, and then to raise.
const LEAST_STACK_BYTES: usize = 64 << 10;

/// Makes the thread safe at exit, and refuses a call that the stack has no room for.
///
/// User code may call in again without end, and before 3.14 Python counts calls, not the stack that they use.
#[inline]
pub fn enter() -> PyResult<()> {
    park_at_exit();
    match stacker::remaining_stack() {
        // Zero means a stack that is not the thread's own, of which nothing is known.
        Some(1..LEAST_STACK_BYTES) => Err(PyRecursionError::new_err("this thread's stack is nearly used up")),
        _ => Ok(()),
    }
}
