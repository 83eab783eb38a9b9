//! A lock that neither a fork nor the collector can find held.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// A mutex for short sections of plain Rust, taken only by threads attached to the interpreter.
///
/// A section must not run Python code, allocate a Python object, drop a Python reference or detach. Its
/// thread then reaches no point at which the interpreter can pause it. `os.fork` and the collector pause
/// every other thread first (by the GIL, or by stopping the world), so neither finds the lock held.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    /// A lock around `value`.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Runs one section. Return Python references from it to drop them.
    #[inline]
    pub fn with<R>(&self, _py: Python<'_>, section: impl FnOnce(&mut T) -> R) -> R {
        section(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads the value for `__traverse__`, which has no `Python` token.
    pub fn traverse(
        &self,
        visit: PyVisit<'_>,
        section: impl FnOnce(&T, PyVisit<'_>) -> Result<(), PyTraverseError>,
    ) -> Result<(), PyTraverseError> {
        section(&self.0.lock().unwrap_or_else(PoisonError::into_inner), visit)
    }
}
