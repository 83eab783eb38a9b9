//! Attributes that can be read without running user code.

use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
pub(crate) use livescope_runtime::class::{
    is_immutable, is_written_in_python, module_name, native_base, qualname,
};
pub(crate) use livescope_runtime::descriptor::{is_descriptor, is_native_getter, is_slot};
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

/// The name as an interned string. Those that every walk asks for are made only once.
pub(crate) fn identifier<'py>(py: Python<'py>, name: &str) -> Bound<'py, PyString> {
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
pub(crate) fn stored<'py>(object: &Bound<'py, PyAny>, name: &str) -> Option<Bound<'py, PyAny>> {
    attribute(object, &identifier(object.py(), name), Evaluate::None).ok()?.found()
}

pub(crate) fn stored_text(object: &Bound<'_, PyAny>, name: &str) -> Option<String> {
    text(&stored(object, name)?)
}

pub(crate) fn text(object: &Bound<'_, PyAny>) -> Option<String> {
    Some(object.cast::<PyString>().ok()?.to_string_lossy().into_owned())
}
