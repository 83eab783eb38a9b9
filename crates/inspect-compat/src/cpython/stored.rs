//! Reading what an object stores, without running user code.

pub(super) use livescope_namespace::cpython::class_member;
use pyo3::exceptions::PyAttributeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyType};

use super::function;

/// What the object itself holds under `name`, in a slot or its `__dict__`. A class holds nothing.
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
    let is_slot = |member| {
        is_exactly(member, &raw mut ffi::PyMemberDescr_Type)
            || is_exactly(member, &raw mut ffi::PyGetSetDescr_Type)
    };
    let found = if class_member(&object.get_type(), name).as_ref().is_none_or(is_slot) {
        // SAFETY: both are live, and the call gives a new reference or sets an error.
        unsafe {
            Bound::from_owned_ptr_or_err(py, ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr()))
        }
        .map(Some)
    } else {
        // SAFETY: as above. The object is not a class, whose dictionary may be kept elsewhere.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut()),
            )
        }
        .and_then(|dict| dict.cast_into::<PyDict>()?.get_item(name))
    };
    found.or_else(|error| if error.is_instance_of::<PyAttributeError>(py) { Ok(None) } else { Err(error) })
}

/// A field of the built-in class `base`, whatever a subclass defines under that name.
pub(super) fn base_field<'py>(
    object: &Bound<'py, PyAny>,
    base: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    if object.get_type().is(base) {
        return object.getattr(name);
    }
    base.getattr(name)?.call_method1(livescope_runtime::intern!(object.py(), "__get__"), (object,))
}

#[inline]
pub(super) fn is_exactly(object: &Bound<'_, PyAny>, class: *mut ffi::PyTypeObject) -> bool {
    object.get_type_ptr() == class
}

/// `isinstance` that does not ask `__class__` or a metaclass.
#[inline]
pub(super) fn derives_from(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live, and the call cannot fail.
    unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), class.as_type_ptr()) != 0 }
}

/// The class's name as CPython's own messages give it.
pub(super) fn class_name(class: &Bound<'_, PyType>) -> String {
    // SAFETY: the class is live, and the call gives a new reference or sets an error.
    unsafe { Bound::from_owned_ptr_or_err(class.py(), ffi::PyType_GetName(class.as_type_ptr())) }
        .and_then(|name| Ok(name.cast_into::<PyString>()?.to_string_lossy().into_owned()))
        .unwrap_or_default()
}
