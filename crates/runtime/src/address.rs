//! Where an object is.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;

/// The address of an object. It owns nothing, and is null for "no object".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Address(*mut ffi::PyObject);

// SAFETY: it is only a number until `bind`, whose caller guarantees that the object is alive.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// No object.
    pub const NONE: Self = Self(null_mut());

    /// Where `object` is.
    #[inline]
    pub fn of<T>(object: &Bound<'_, T>) -> Self {
        Self(object.as_ptr())
    }

    /// Where `object` is, or [`NONE`](Self::NONE).
    #[inline]
    pub fn of_optional(object: Option<&Bound<'_, PyAny>>) -> Self {
        object.map_or(Self::NONE, Self::of)
    }

    /// For hashing and sorting.
    #[inline]
    pub fn number(self) -> usize {
        self.0.addr()
    }

    /// The object.
    ///
    /// # Safety
    /// An object must be alive there for as long as the result is used.
    #[inline]
    pub unsafe fn bind<'a, 'py>(self, py: Python<'py>) -> Borrowed<'a, 'py, PyAny> {
        // SAFETY: the caller's promise.
        unsafe { Borrowed::from_ptr(py, self.0) }
    }
}

impl From<*mut ffi::PyObject> for Address {
    #[inline]
    fn from(pointer: *mut ffi::PyObject) -> Self {
        Self(pointer)
    }
}
