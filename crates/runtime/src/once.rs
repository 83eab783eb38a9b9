//! Lazily initialised values that cannot deadlock after a fork or on re-entry.

use std::sync::OnceLock;

use pyo3::PyTypeCheck;
use pyo3::prelude::*;

/// A value that is computed with no lock held. Concurrent threads may each compute one, and the first is kept.
///
/// PyO3's `PyOnceLock` stays locked while its thread waits for the interpreter or runs Python code. A child
/// forked then, or a callback that comes back to the same cell, would wait for ever. This one is locked only
/// to move the value in, as a [`Lock`](super::Lock) is.
pub struct Once<T>(OnceLock<T>);

impl<T> Once<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value, if it has been made.
    #[inline]
    pub fn get(&self, _py: Python<'_>) -> Option<&T> {
        self.0.get()
    }

    /// The value for `__traverse__`, which has no `Python` token.
    #[inline]
    pub fn traversed(&self) -> Option<&T> {
        self.0.get()
    }

    /// The value, made now if there is none.
    #[inline]
    pub fn get_or_init(&self, py: Python<'_>, make: impl FnOnce() -> T) -> &T {
        self.get(py).unwrap_or_else(|| self.fill(make))
    }

    /// The value, made now if there is none. An error leaves the cell empty.
    #[inline]
    pub fn get_or_try_init(&self, py: Python<'_>, make: impl FnOnce() -> PyResult<T>) -> PyResult<&T> {
        self.get(py).map_or_else(|| make().map(|value| self.fill(|| value)), Ok)
    }

    #[cold]
    fn fill(&self, make: impl FnOnce() -> T) -> &T {
        // If another thread won the race, this value is dropped outside the lock.
        let mut made = Some(make());
        self.0.get_or_init(|| made.take().expect("this runs at most once"))
    }
}

impl<T: PyTypeCheck> Once<Py<T>> {
    /// `from module import name`
    #[inline]
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, T>> {
        let import = || Ok(py.import(module)?.getattr(name)?.cast_into()?.unbind());
        Ok(self.get_or_try_init(py, import)?.bind(py))
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// `pyo3::intern!`, kept in a [`Once`].
#[macro_export]
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static INTERNED: $crate::Once<::pyo3::Py<::pyo3::types::PyString>> = $crate::Once::new();
        let py = $py;
        INTERNED.get_or_init(py, || ::pyo3::types::PyString::intern(py, $text).unbind()).bind(py)
    }};
}
