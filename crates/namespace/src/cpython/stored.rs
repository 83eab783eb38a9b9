//! Attributes that can be read without running user code.

use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::attribute;
use crate::Evaluate;

/// The name as an interned string. Those that every walk asks for are made only once.
pub fn identifier<'py>(py: Python<'py>, name: &str) -> Bound<'py, PyString> {
    let known = match name {
        "__func__" => intern!(py, "__func__"),
        "__module__" => intern!(py, "__module__"),
        "__name__" => intern!(py, "__name__"),
        "__qualname__" => intern!(py, "__qualname__"),
        "__self__" => intern!(py, "__self__"),
        "__wrapped__" => intern!(py, "__wrapped__"),
        "name" => intern!(py, "name"),
        _ => return PyString::intern(py, name),
    };
    known.clone()
}

/// An attribute that is merely stored.
pub fn stored<'py>(object: &Bound<'py, PyAny>, name: &str) -> Option<Bound<'py, PyAny>> {
    attribute(object, &identifier(object.py(), name), Evaluate::None).ok()?.found()
}

/// The same, if it is a string.
pub fn stored_text(object: &Bound<'_, PyAny>, name: &str) -> Option<String> {
    text(&stored(object, name)?)
}

/// The text of a string. `None` for anything else.
pub fn text(object: &Bound<'_, PyAny>) -> Option<String> {
    Some(object.cast::<PyString>().ok()?.to_string_lossy().into_owned())
}
