//! The stores to a function that CPython's watcher does not report.
//!
//! It reports `__code__`, `__defaults__` and `__kwdefaults__`, but not `f.__name__ = ...`, `f.__annotations__ = ...`
//! or `f.__dict__ = ...`. Comparing those for each function would make a guard grow with their number. So the
//! descriptors of these attributes are given a setter that reports the store, and leaves the rest to the original.

use std::ffi::{c_int, c_void};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};

use super::registry::REGISTRY;
use crate::{Once, class, descriptor};

/// Setting `__annotate__` drops the annotations.
const UNREPORTED: &[&str] = &[
    "__name__",
    "__annotations__",
    "__dict__",
    #[cfg(Py_3_14)]
    "__annotate__",
];

/// Has those stores reported from now on. False if a descriptor is not as expected.
pub(super) fn report_stores(py: Python<'_>) -> bool {
    static ARE_REPORTED: Once<bool> = Once::new();
    *ARE_REPORTED.get_or_init(py, || UNREPORTED.iter().all(|name| wrap_setter(&PyString::intern(py, name))))
}

fn wrap_setter(name: &Bound<'_, PyString>) -> bool {
    let member = class::own_member(&name.py().get_type::<PyFunction>(), name);
    let Some(member) = member.filter(descriptor::is_native_getter) else { return false };
    let fields = member.as_ptr().cast::<ffi::PyGetSetDescrObject>();
    // SAFETY: it is a live `getset_descriptor`, whose definition is never freed, and the GIL keeps others from using it
    // meanwhile. The getter has no use for its `closure`, as that was null, so it can carry the original definition.
    unsafe {
        let original = (*fields).d_getset;
        if (*original).set.is_none() || !(*original).closure.is_null() {
            return false;
        }
        let wrapped = ffi::PyGetSetDef { set: Some(set_and_report), closure: original.cast(), ..*original };
        (*fields).d_getset = Box::into_raw(Box::new(wrapped));
    }
    true
}

/// # Safety
/// Only CPython may call it, as the setter of a definition made by [`wrap_setter`].
unsafe extern "C" fn set_and_report(
    function: *mut ffi::PyObject,
    value: *mut ffi::PyObject,
    original: *mut c_void,
) -> c_int {
    // SAFETY: the thread is attached, and `original` is a definition with a setter that takes these arguments.
    unsafe {
        // Before the store, since freeing the old value may run Python code. Nothing else in these setters does.
        REGISTRY.with(Python::assume_attached(), |registry| registry.report(function.into(), None));
        let set = (*original.cast::<ffi::PyGetSetDef>()).set.unwrap_unchecked();
        set(function, value, std::ptr::null_mut())
    }
}
