//! A lock that is never held during a fork or a garbage collection.

#[cfg(not(Py_GIL_DISABLED))]
use std::cell::RefCell as Inner;
#[cfg(Py_GIL_DISABLED)]
use std::sync::Mutex as Inner;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// A mutex for short sections of plain Rust, taken only by threads attached to the interpreter.
///
/// A section must not run Python code, allocate a Python object, drop a Python reference or detach. Its
/// thread then reaches no point at which the interpreter can pause it. `os.fork` and the collector pause
/// every other thread first (by the GIL, or by stopping the world), so neither finds the lock held.
///
/// Where there is a GIL, that already keeps other threads out, and the lock is only a flag.
#[derive(Default)]
pub struct Lock<T>(Inner<T>);

// SAFETY: the value and the flag are only reached with a `Python` token or in a traversal, so with the GIL held.
#[cfg(not(Py_GIL_DISABLED))]
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// A lock around `value`.
    pub const fn new(value: T) -> Self {
        Self(Inner::new(value))
    }

    /// Runs one section. Return Python references from it to drop them.
    #[inline]
    pub fn with<R>(&self, _py: Python<'_>, section: impl FnOnce(&mut T) -> R) -> R {
        section(&mut self.enter())
    }

    /// Reads the value for `__traverse__`, which has no `Python` token.
    pub fn traverse(
        &self,
        visit: PyVisit<'_>,
        section: impl FnOnce(&T, PyVisit<'_>) -> Result<(), PyTraverseError>,
    ) -> Result<(), PyTraverseError> {
        section(&self.enter(), visit)
    }

    #[inline]
    fn enter(&self) -> impl std::ops::DerefMut<Target = T> {
        #[cfg(not(Py_GIL_DISABLED))]
        return self.0.borrow_mut();
        #[cfg(Py_GIL_DISABLED)]
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
