//! CPython's version tags. A tag changes with its object and is never reused, so an equal tag means no change.

use std::num::NonZeroU64;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

/// The version of a dictionary's entries (PEP 509). There is none from 3.14 on, or without the GIL.
#[inline]
pub fn of_dict(_dict: &Bound<'_, PyDict>) -> Option<NonZeroU64> {
    #[cfg(not(any(Py_3_14, Py_GIL_DISABLED)))]
    if crate::dict::reports_every_change(_dict) {
        // SAFETY: it is a live dictionary, and the GIL is held.
        #[allow(deprecated)]
        return NonZeroU64::new(unsafe {
            (*_dict.as_ptr().cast::<pyo3::ffi::PyDictObject>()).ma_version_tag
        });
    }
    None
}

/// The version of the members of a class and its bases. A class has none between a change and the next look-up, nor
/// after very many changes. Without the GIL it is always `None`, because the tag is not updated atomically with the
/// class.
#[inline]
pub fn of_class(class: &Bound<'_, PyType>) -> Option<NonZeroU64> {
    let class = class.as_type_ptr();
    // SAFETY: the class is live.
    #[cfg(not(Py_3_13))]
    if unsafe { pyo3::ffi::PyType_HasFeature(class, pyo3::ffi::Py_TPFLAGS_VALID_VERSION_TAG) } == 0 {
        return None;
    }
    // SAFETY: the class is live, and the GIL is held.
    NonZeroU64::new(if cfg!(Py_GIL_DISABLED) { 0 } else { unsafe { (*class).tp_version_tag }.into() })
}

/// The version of the virtual subclasses of all abstract classes together. Any `register` changes it.
pub fn of_abc_registries(py: Python<'_>) -> Option<NonZeroU64> {
    static GET_TOKEN: crate::Once<Py<PyAny>> = crate::Once::new();
    let token = GET_TOKEN.import(py, "_abc", "get_cache_token").and_then(|get| get.call0()?.extract::<u64>());
    NonZeroU64::new(token.ok()? + 1)
}
