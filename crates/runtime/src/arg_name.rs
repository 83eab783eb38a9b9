//! A parameter or keyword name that compares without running user code.

use std::fmt;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;

/// Strings compare by their text, and anything else by identity.
#[derive(Clone, Debug)]
#[repr(transparent)]
pub struct ArgName<'py>(pub Bound<'py, PyAny>);

impl<'py> ArgName<'py> {
    /// The same objects, as names.
    #[inline]
    pub fn slice<'a>(objects: &'a [Bound<'py, PyAny>]) -> &'a [Self] {
        // SAFETY: `ArgName` is a transparent wrapper of the element type.
        unsafe { std::slice::from_raw_parts(objects.as_ptr().cast(), objects.len()) }
    }
}

impl PartialEq for ArgName<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let (left, right) = (self.0.as_ptr(), other.0.as_ptr());
        left == right
            || self.0.is_instance_of::<PyString>()
                && other.0.is_instance_of::<PyString>()
                // SAFETY: both are live strings, for which neither call can fail.
                && unsafe {
                    ffi::PyUnicode_GET_LENGTH(left) == ffi::PyUnicode_GET_LENGTH(right)
                        && ffi::PyUnicode_Compare(left, right) == 0
                }
    }
}

impl fmt::Display for ArgName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.cast::<PyString>() {
            Ok(text) => f.write_str(&text.to_string_lossy()),
            Err(_) => self.0.fmt(f),
        }
    }
}
