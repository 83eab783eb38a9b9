//! Reading what an object stores, without running user code.

use livescope_runtime::descriptor::{is_native_getter, is_slot};
use livescope_runtime::object::{generic_attribute, instance_dict};
use livescope_runtime::{class, function, intern, without_python_calls};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyType};

/// The object's own attribute `name`, from a slot or its `__dict__`. For a class it is always `None`.
pub(super) fn own_attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(function) = object.cast::<PyFunction>() {
        return function::attribute(function, name);
    }
    if object.is_instance_of::<PyType>() {
        return Ok(None);
    }
    let py = object.py();
    let read = || generic_attribute(object, name);
    match class::member(&object.get_type(), name) {
        None => read(),
        Some(member) if is_slot(&member) => read(),
        Some(member) if is_native_getter(&member) => without_python_calls(py, read).unwrap_or(Ok(None)),
        Some(_) => instance_dict(object).map_or(Ok(None), |dict| dict.get_item(name)),
    }
}

/// A field of the built-in class `base`, even if a subclass overrides that name.
pub(super) fn base_field<'py>(
    object: &Bound<'py, PyAny>,
    base: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    if object.get_type().is(base) {
        return object.getattr(name);
    }
    base.getattr(name)?.call_method1(intern!(object.py(), "__get__"), (object,))
}
