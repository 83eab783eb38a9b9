//! Being told about calls, without replacing the objects that are called.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::exports::PySys_AddAuditHook;

/// A listener for audit events. Unlike one given to `sys.addaudithook`, it costs no Python call.
pub trait AuditHook {
    /// Called for every event, so it must be quick.
    fn wants(event: &CStr) -> bool;

    /// An error aborts the audited operation.
    fn handle(event: &CStr, arguments: &Bound<'_, PyTuple>) -> PyResult<()>;
}

/// Adds the hook for the rest of the process.
pub fn add_audit_hook<Hook: AuditHook>(py: Python<'_>) -> PyResult<()> {
    unsafe extern "C" fn call<Hook: AuditHook>(
        event: *const c_char,
        arguments: *mut ffi::PyObject,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: CPython passes a C string and a tuple, on an attached thread. Subinterpreters are skipped.
        unsafe {
            let event = CStr::from_ptr(event);
            if !Hook::wants(event) || ffi::PyInterpreterState_GetID(ffi::PyInterpreterState_Get()) != 0 {
                return 0;
            }
            let handle = |py: Python<'_>| {
                let arguments = Bound::from_borrowed_ptr(py, arguments).cast_into_unchecked();
                Hook::handle(event, &arguments).map_err(|error| error.restore(py)).map_or(-1, |()| 0)
            };
            Python::try_attach(handle).unwrap_or(0)
        }
    }

    // SAFETY: the thread is attached, and the hook needs no data.
    match unsafe { PySys_AddAuditHook(call::<Hook>, std::ptr::null_mut()) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(py)),
    }
}

/// Makes calls of a native function run `before` first, under whatever name the function is reached.
///
/// One function can be intercepted in a process. Any other, and one without vectorcall, is left alone.
pub fn intercept_calls(function: &Bound<'_, PyAny>, before: fn(Python<'_>) -> PyResult<()>) {
    type Before = fn(Python<'_>) -> PyResult<()>;
    static INTERCEPTED: OnceLock<(ffi::vectorcallfunc, Before)> = OnceLock::new();

    unsafe extern "C" fn call(
        function: *mut ffi::PyObject,
        arguments: *const *mut ffi::PyObject,
        count: usize,
        keywords: *mut ffi::PyObject,
    ) -> *mut ffi::PyObject {
        let (original, before) = *INTERCEPTED.get().expect("it is set before the pointer is replaced");
        match Python::try_attach(|py| before(py).map_err(|error| error.restore(py))) {
            Some(Err(())) => std::ptr::null_mut(),
            // SAFETY: this is the function's own entry point, with the arguments that were meant for it.
            _ => unsafe { original(function, arguments, count, keywords) },
        }
    }

    // SAFETY: the object has a vectorcall pointer, which lies at its type's `tp_vectorcall_offset`.
    unsafe {
        if let Some(original) = ffi::PyVectorcall_Function(function.as_ptr())
            && INTERCEPTED.set((original, before)).is_ok()
        {
            let offset = (*function.get_type_ptr()).tp_vectorcall_offset;
            function.as_ptr().byte_offset(offset).cast::<ffi::vectorcallfunc>().write(call);
        }
    }
}

/// Replaces a method that is not a special one, even in an immutable class, as `_random.Random` is from 3.15 on.
pub fn replace_method(class: &Bound<'_, PyType>, name: &str, method: &Bound<'_, PyAny>) -> PyResult<()> {
    let Some(members) = crate::class::own_members(class).filter(|_| crate::class::is_immutable(class)) else {
        return class.setattr(name, method);
    };
    // The interpreter's caches may borrow the old method until they are told.
    let _old = members.get_item(name)?;
    members.set_item(name, method)?;
    // SAFETY: the class is live, and the thread is attached.
    unsafe { ffi::PyType_Modified(class.as_type_ptr()) };
    Ok(())
}
