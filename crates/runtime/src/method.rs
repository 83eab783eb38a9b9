//! Bound methods, which PyO3 has no type for.

use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::exports::PyMethod_Type;
use crate::intern;

/// `types.MethodType`.
pub fn method_class(py: Python<'_>) -> Bound<'_, PyType> {
    // SAFETY: it is one of CPython's static types, which are never freed.
    unsafe { PyType::from_borrowed_type_ptr(py, &raw mut PyMethod_Type) }
}

/// What `__get__` gives for a callable that binds as a function does.
pub fn bind_like_function<'py>(
    callable: Bound<'py, PyAny>,
    instance: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match instance {
        Some(instance) => method_class(callable.py()).call1((callable, instance)),
        None => Ok(callable),
    }
}

/// Whether `object` is a bound method. That class has no subclasses.
#[inline]
pub fn is_method(object: &Bound<'_, PyAny>) -> bool {
    object.get_type_ptr() == &raw mut PyMethod_Type
}

/// The function and the receiver of a bound method.
#[inline]
pub fn method_parts<'py>(
    object: &Bound<'py, PyAny>,
) -> PyResult<Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>> {
    let py = object.py();
    if !is_method(object) {
        return Ok(None);
    }
    Ok(Some((object.getattr(intern!(py, "__func__"))?, object.getattr(intern!(py, "__self__"))?)))
}
