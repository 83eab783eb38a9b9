//! Facts about any object.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType, PyWeakrefReference};

use crate::{class, exports};

/// The dictionary behind `vars(object)`, whatever its class defines as `__dict__`. No user code runs.
#[inline]
pub fn instance_dict<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyDict>> {
    if !class::has_instance_dict(&object.get_type()) {
        return None;
    }
    if let Ok(class) = object.cast::<PyType>() {
        return class::own_members(class);
    }
    // SAFETY: the object is live, and is not a class, whose dictionary may be kept elsewhere. The call gives a
    // new reference or sets an error.
    let dict = unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut()))
    };
    dict.ok()?.cast_into().ok()
}

/// `object.__getattribute__(object, name)`, with `None` for an `AttributeError`. It runs any descriptor.
#[inline]
pub fn generic_attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = object.py();
    // SAFETY: both are live. The call gives a new reference, or null with or without an error.
    let value = unsafe {
        let value = exports::_PyObject_GenericGetAttrWithDict(object.as_ptr(), name.as_ptr(), null_mut(), 1);
        Bound::from_owned_ptr_or_opt(py, value)
    };
    value.map_or_else(|| PyErr::take(py).map_or(Ok(None), Err), |value| Ok(Some(value)))
}

/// `getattr(object, name, None)`. Before 3.13, PyO3's `getattr_opt` builds an exception for each miss.
#[inline]
pub fn optional_attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    #[cfg(not(Py_3_13))]
    use exports::_PyObject_LookupAttr as look_up;
    #[cfg(Py_3_13)]
    use ffi::PyObject_GetOptionalAttr as look_up;

    let (py, mut found) = (object.py(), null_mut());
    // SAFETY: both are live. The call gives -1 with an error set, or else a new reference or null in `found`.
    unsafe {
        match look_up(object.as_ptr(), name.as_ptr(), &raw mut found) {
            -1 => Err(PyErr::fetch(py)),
            _ => Ok(Bound::from_owned_ptr_or_opt(py, found)),
        }
    }
}

/// `isinstance` that does not ask `__class__` or a metaclass.
#[inline]
pub fn derives_from(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live, and the call cannot fail.
    unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), class.as_type_ptr()) != 0 }
}

/// Whether its class has an `__index__`.
#[inline]
pub fn is_index(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the object is live, and the call cannot fail.
    unsafe { ffi::PyIndex_Check(object.as_ptr()) != 0 }
}

/// Whether the garbage collector tracks objects of its class. Other objects cannot be part of a collectable cycle.
#[inline]
pub fn is_collectable(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the object is live, and the call cannot fail.
    unsafe { ffi::PyObject_IS_GC(object.as_ptr()) != 0 }
}

/// Whether the weak reference still has its object. It takes no reference, so it may be asked under a lock.
#[inline]
pub fn is_alive(reference: &Py<PyWeakrefReference>) -> bool {
    let fields = reference.as_ptr().cast::<ffi::PyWeakReference>();
    // SAFETY: it is a live weak reference. CPython sets its `wr_object` to `None` when the object dies,
    // atomically where there is no GIL. The pointer is only compared.
    unsafe { AtomicPtr::from_ptr(&raw mut (*fields).wr_object).load(Ordering::Acquire) != ffi::Py_None() }
}
