//! What a call from Python does before it runs any Python code itself.

use std::cell::Cell;

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;

use super::park_at_exit;

/// Enough for one more round of our frames and CPython's, and then to raise.
const LEAST_STACK_BYTES: usize = 64 << 10;

/// The first measurement of the main thread's stack takes about a millisecond, so calls this shallow skip it.
const UNCHECKED_DEPTH_BYTES: usize = 32 << 10;

/// [Parks the thread at exit](park_at_exit), and refuses a nested call that the stack has no room for.
///
/// User code may call in again without end, and before 3.14 Python counts calls, not the stack that they use.
#[inline]
pub fn enter() -> PyResult<()> {
    park_at_exit();
    if depth_below_outermost_call() < UNCHECKED_DEPTH_BYTES {
        return Ok(());
    }
    match stacker::remaining_stack() {
        // Zero means a stack that is not the thread's own, of which nothing is known.
        Some(1..LEAST_STACK_BYTES) => Err(PyRecursionError::new_err("this thread's stack is nearly used up")),
        _ => Ok(()),
    }
}

#[inline]
fn depth_below_outermost_call() -> usize {
    thread_local!(static HIGHEST: Cell<usize> = const { Cell::new(0) });
    let marker = 0u8;
    let here = (&raw const marker).addr();
    let highest = HIGHEST.get().max(here);
    HIGHEST.set(highest);
    highest - here
}
