//! Attributes that can be read without running user code.

use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
pub(crate) use livescope_runtime::class::{
    is_immutable, is_written_in_python, module_name, native_base, qualname,
};
pub(crate) use livescope_runtime::descriptor::{is_descriptor, is_native_getter, is_slot};
use pyo3::prelude::*;
use pyo3::types::PyString;

/// An attribute that is merely stored.
pub(crate) fn stored<'py>(object: &Bound<'py, PyAny>, name: &str) -> Option<Bound<'py, PyAny>> {
    attribute(object, &PyString::intern(object.py(), name), Evaluate::None).ok()?.found()
}

pub(crate) fn stored_text(object: &Bound<'_, PyAny>, name: &str) -> Option<String> {
    text(&stored(object, name)?)
}

pub(crate) fn text(object: &Bound<'_, PyAny>) -> Option<String> {
    Some(object.cast::<PyString>().ok()?.to_string_lossy().into_owned())
}
