//! Literals that a definition's own code does not hold: defaults, and the members of a class.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString};

use super::same_code::is_same;

/// Whether `live` is a plain value too, and another one than `literal`.
pub(super) fn contradicts<'py>(literal: &Bound<'py, PyAny>, live: &Bound<'py, PyAny>) -> PyResult<bool> {
    let is_plain = |value: &Bound<'py, PyAny>| {
        value.is_exact_instance_of::<PyInt>()
            || value.is_exact_instance_of::<PyBool>()
            || value.is_exact_instance_of::<PyFloat>()
            || value.is_exact_instance_of::<PyString>()
            || value.is_exact_instance_of::<PyBytes>()
    };
    Ok(is_plain(literal) && is_plain(live) && !is_same(literal, live)?)
}
