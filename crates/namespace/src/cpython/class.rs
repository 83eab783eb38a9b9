//! What a class holds, read without running user code.

use std::ffi::{CStr, c_void};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType};

// SAFETY: the signatures are those in CPython's `cpython/object.h`.
unsafe extern "C" {
    #[cfg(not(Py_3_13))]
    fn _PyType_Lookup(class: *mut ffi::PyTypeObject, name: *mut ffi::PyObject) -> *mut ffi::PyObject;
    #[cfg(Py_3_13)]
    fn _PyType_LookupRef(class: *mut ffi::PyTypeObject, name: *mut ffi::PyObject) -> *mut ffi::PyObject;
}

/// What the class or a base holds under `name`, unbound. No user code runs.
#[inline]
pub fn class_member<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    // SAFETY: both are live. The call sets no error, and gives null or a borrowed reference.
    #[cfg(not(Py_3_13))]
    return unsafe {
        Bound::from_borrowed_ptr_or_opt(class.py(), _PyType_Lookup(class.as_type_ptr(), name.as_ptr()))
    };
    // SAFETY: both are live. The call sets no error, and gives null or a new reference.
    #[cfg(Py_3_13)]
    return unsafe {
        Bound::from_owned_ptr_or_opt(class.py(), _PyType_LookupRef(class.as_type_ptr(), name.as_ptr()))
    };
}

/// What this very class holds under `name`.
pub(super) fn own_member<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the class is live and ready, so it has a dictionary.
    #[cfg(not(Py_3_12))]
    let members = unsafe { Bound::from_borrowed_ptr(class.py(), (*class.as_type_ptr()).tp_dict) };
    // SAFETY: as above, and the call gives a new reference.
    #[cfg(Py_3_12)]
    let members = unsafe { Bound::from_owned_ptr(class.py(), ffi::PyType_GetDict(class.as_type_ptr())) };
    members.cast::<PyDict>().ok()?.get_item(name).ok()?
}

/// A slot of a class, as an address that is zero when the slot is empty.
macro_rules! slot {
    ($class:expr, $slot:ident) => {{
        let class: *const pyo3::ffi::PyTypeObject = $class;
        // SAFETY: callers pass a static type, or the class of an object that they hold.
        unsafe { (*class).$slot }.map_or(0, |function| function as usize)
    }};
}
pub(super) use slot;

/// The C function behind a special method such as `__get__`.
pub(super) struct NativeMethod<'a> {
    pub function: *mut c_void,
    /// The `tp_name` of the class that defines it.
    pub owner: &'a [u8],
}

/// `None` if the method is written in Python.
pub(super) fn native_method<'a>(method: &'a Bound<'_, PyAny>) -> Option<NativeMethod<'a>> {
    (method.get_type_ptr() == &raw mut ffi::PyWrapperDescr_Type).then(|| {
        // SAFETY: it is a live slot wrapper. Its fields never change, and it keeps its class alive.
        unsafe {
            let wrapper = &*method.as_ptr().cast::<ffi::PyWrapperDescrObject>();
            let owner = CStr::from_ptr((*wrapper.d_common.d_type).tp_name).to_bytes();
            NativeMethod { function: wrapper.d_wrapped, owner }
        }
    })
}

/// A class of a standard module. One that is not loaded has no instances, so nothing is imported.
pub(super) fn loaded_class<'py>(
    module: &Bound<'py, PyString>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyType>> {
    // SAFETY: the interpreter is running, and the call gives a borrowed reference to `sys.modules`.
    let modules = unsafe { Bound::from_borrowed_ptr(module.py(), ffi::PyImport_GetModuleDict()) };
    let module = modules.cast::<PyDict>().ok()?.get_item(module).ok()??;
    module.cast::<PyModule>().ok()?.dict().get_item(name).ok()??.cast_into().ok()
}
