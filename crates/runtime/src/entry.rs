//! The checks that every function called from Python makes before it runs Python code.

use std::cell::Cell;

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;

use super::park_at_exit;

/// Enough stack for one more nested call through our code and CPython's, and then to raise an error.
const MIN_STACK_BYTES: usize = 64 << 10;

/// The first measurement of the main thread's stack takes about a millisecond, so calls this shallow skip it.
const UNCHECKED_DEPTH_BYTES: usize = 32 << 10;

/// [Parks the thread at exit](park_at_exit), and raises `RecursionError` if the stack is nearly used up.
///
/// User code may re-enter livescope without limit, and before 3.14 Python counts calls, not the stack that they
/// use.
#[inline]
pub fn enter() -> PyResult<()> {
    park_at_exit();
    if depth_below_outermost_call() < UNCHECKED_DEPTH_BYTES {
        return Ok(());
    }
    match stacker::remaining_stack() {
        // Zero means that the code runs on a stack other than the thread's own, whose size is unknown.
        Some(1..MIN_STACK_BYTES) => Err(PyRecursionError::new_err("this thread's stack is nearly used up")),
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
