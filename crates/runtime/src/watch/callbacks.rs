//! CPython's side of watching: its slots, and what it does and does not report.
//!
//! Without the GIL only dictionaries are watched. A class or a function is reported before it changes too, but there
//! is no lock with which to wait for the change, so a comparison could slip in between.

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;

use super::registry::REGISTRY;
use super::{Subject, plain_hash};
use crate::{Address, Once, dict, exports};

static DICT_WATCHER: Once<c_int> = Once::new();

/// The id in `slot`, taken now by `add` if there is none. It is tried again the next time if all are in use.
fn slot_id(py: Python<'_>, slot: &Once<c_int>, add: impl FnOnce() -> c_int) -> Option<c_int> {
    slot.get_or_try_init(py, || Some(add()).filter(|&id| id >= 0).ok_or_else(|| PyErr::fetch(py)))
        .ok()
        .copied()
}

/// The watcher that would report every change of the subject.
pub(super) fn watcher_for(subject: Subject<'_, '_>) -> Option<c_int> {
    match subject {
        Subject::Dict(dict, _) if dict::reports_every_change(dict) => {
            // SAFETY: the thread is attached, and the callback lasts as long as the process.
            slot_id(dict.py(), &DICT_WATCHER, || unsafe { exports::PyDict_AddWatcher(on_dict_event) })
        }
        #[cfg(not(Py_GIL_DISABLED))]
        Subject::Class(class) if keeps_standard_mro(class) => {
            static WATCHER: Once<c_int> = Once::new();
            // SAFETY: as above.
            slot_id(class.py(), &WATCHER, || unsafe { exports::PyType_AddWatcher(on_class_event) })
        }
        #[cfg(not(Py_GIL_DISABLED))]
        Subject::Function(function) => {
            static WATCHER: Once<c_int> = Once::new();
            // SAFETY: as above.
            slot_id(function.py(), &WATCHER, || unsafe { exports::PyFunction_AddWatcher(on_function_event) })
                .filter(|_| super::function_setters::report_stores(function.py()))
        }
        _ => None,
    }
}

/// Under a metaclass with its own `mro`, new bases take a class's version away without a report. A metaclass that
/// can be changed or replaced may gain one at any time.
#[cfg(not(Py_GIL_DISABLED))]
fn keeps_standard_mro(class: &Bound<'_, pyo3::types::PyType>) -> bool {
    use crate::class::{is_immutable, member, mro};
    let (py, metaclass) = (class.py(), class.get_type());
    let method = |metaclass| Address::of_optional(member(metaclass, crate::intern!(py, "mro")).as_ref());
    mro(&metaclass).iter().all(|base| base.cast().is_ok_and(is_immutable))
        && method(&metaclass) == method(&py.get_type::<pyo3::types::PyType>())
}

/// Has the next change reported, and says whether it will be. It only sets bits, so it may run under the lock.
pub(super) fn start(watcher: c_int, subject: Subject<'_, '_>) -> bool {
    // SAFETY: the subject is live and of the watcher's kind, and the watcher is never cleared, so no call sets an error.
    unsafe {
        match subject {
            Subject::Dict(dict, _) => ffi::PyDict_Watch(watcher, dict.as_ptr()) == 0,
            // A class is reported when it loses its version, so one that cannot get a version is not.
            Subject::Class(class) => {
                exports::PyType_Watch(watcher, class.as_ptr()) == 0
                    && crate::version::of_class(class).is_some()
            }
            // Every function is reported.
            Subject::Function(_) => true,
        }
    }
}

/// # Safety
/// Only CPython may call it, as a `PyDict_WatchCallback`.
unsafe extern "C" fn on_dict_event(
    event: c_int,
    dict: *mut ffi::PyObject,
    key: *mut ffi::PyObject,
    _new_value: *mut ffi::PyObject,
) -> c_int {
    /// `PyDict_EVENT_ADDED`, `MODIFIED` and `DELETED`. The others are about the whole dictionary.
    const ABOUT_ONE_KEY: std::ops::RangeInclusive<c_int> = 0..=2;
    // SAFETY: the thread is attached, and the key is null or live.
    let (py, key) =
        unsafe { (Python::assume_attached(), Borrowed::from_ptr_or_opt(Python::assume_attached(), key)) };
    let hash = key.filter(|_| ABOUT_ONE_KEY.contains(&event)).and_then(|key| plain_hash(&key));
    // It is unwatched under the lock, or that could undo another thread's `start`. 3.12 goes on watching regardless.
    REGISTRY.with(py, |registry| {
        if !registry.report(Address::from(dict), hash)
            && cfg!(Py_3_13)
            && let Some(&watcher) = DICT_WATCHER.get(py)
        {
            // SAFETY: the dictionary is live and the watcher is valid, so this only clears a bit.
            unsafe { ffi::PyDict_Unwatch(watcher, dict) };
        }
    });
    0
}

/// # Safety
/// Only CPython may call it, as a `PyType_WatchCallback`.
#[cfg(not(Py_GIL_DISABLED))]
unsafe extern "C" fn on_class_event(class: *mut ffi::PyObject) -> c_int {
    // SAFETY: the thread is attached.
    REGISTRY.with(unsafe { Python::assume_attached() }, |registry| registry.report(class.into(), None));
    0
}

/// # Safety
/// Only CPython may call it, as a `PyFunction_WatchCallback`.
#[cfg(not(Py_GIL_DISABLED))]
unsafe extern "C" fn on_function_event(
    event: c_int,
    function: *mut ffi::PyObject,
    _new_value: *mut ffi::PyObject,
) -> c_int {
    /// `PyFunction_EVENT_CREATE` and `DESTROY` come before it.
    const MODIFY_CODE: c_int = 2;
    if event >= MODIFY_CODE {
        // SAFETY: the thread is attached.
        REGISTRY
            .with(unsafe { Python::assume_attached() }, |registry| registry.report(function.into(), None));
    }
    0
}
