//! Being told when a dictionary, a class or a function changes, so that it need not be compared each time.
//!
//! CPython has *watchers* from 3.12 on: callbacks, in a few slots that all extensions share. This module takes one
//! slot of each kind, when it is first needed, for any number of [`Subscriber`]s. A subscriber has numbered *tokens*,
//! each for a fact about one *subject*. A token is *confirmed* from when its fact is compared until its subject changes.
//!
//! ```python
//! N = 1        # token 0: "globals()['N'] is 1". `confirm` subscribes to the globals and compares.
//! i = 5        # CPython calls back. Nobody reads `i`, so the token stays confirmed.
//! N = 2        # The token is unconfirmed, and the globals are no longer watched.
//! N = 3        # This store costs nothing extra. The next `confirm` subscribes again.
//! ```

#[cfg(Py_3_12)]
mod callbacks;
#[cfg(all(Py_3_12, not(Py_GIL_DISABLED)))]
mod function_setters;
#[cfg_attr(not(Py_3_12), allow(dead_code))]
mod registry;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBytes, PyDict, PyFunction, PyInt, PyString, PyType};

use crate::Address;
use registry::{REGISTRY, SubscriberId};

/// What a token's fact is about.
#[derive(Clone, Copy)]
pub enum Subject<'a, 'py> {
    /// The entries of a dictionary under these keys, or all its entries. Its end counts as a change.
    Dict(&'a Bound<'py, PyDict>, Option<&'a [Bound<'py, PyAny>]>),
    /// What a class and its bases hold, its `__bases__` and its `__mro__`. Not its names or its metaclass.
    Class(&'a Bound<'py, PyType>),
    /// A function's [fields](crate::function::FIELD_NAMES), and which dictionary is its `__dict__`.
    ///
    /// Once any function is watched, making or freeing a function costs the program one more call.
    Function(&'a Bound<'py, PyFunction>),
}

impl Subject<'_, '_> {
    /// Whether CPython would report its changes. It takes a watcher slot if there is one.
    pub fn can_be_watched(self) -> bool {
        #[cfg(Py_3_12)]
        return callbacks::watcher_for(self).is_some();
        #[cfg(not(Py_3_12))]
        false
    }
}

/// The hash of a key, if it is of a class for which that runs no Python code and cannot fail.
#[inline]
fn plain_hash(key: &Bound<'_, PyAny>) -> Option<isize> {
    let is_plain = key.is_exact_instance_of::<PyString>()
        || key.is_exact_instance_of::<PyInt>()
        || key.is_exact_instance_of::<PyBytes>();
    // SAFETY: the key is live. PyO3's `hash` is not used, since a callback may run while an exception is set.
    is_plain.then(|| unsafe { pyo3::ffi::PyObject_Hash(key.as_ptr()) })
}

/// A set of tokens, which start unconfirmed.
pub struct Subscriber {
    id: SubscriberId,
    is_quiet: Arc<AtomicBool>,
}

impl Subscriber {
    /// One with the tokens `0..count`.
    pub fn new(py: Python<'_>, count: u32) -> Self {
        let is_quiet = Arc::new(AtomicBool::new(count == 0));
        Self { id: REGISTRY.with(py, |registry| registry.add(count, is_quiet.clone())), is_quiet }
    }

    /// Whether every token is confirmed.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.is_quiet.load(Ordering::Acquire)
    }

    /// The tokens that are not confirmed.
    pub fn unconfirmed(&self, py: Python<'_>) -> Vec<u32> {
        REGISTRY.with(py, |registry| registry.unconfirmed(self.id))
    }

    /// Returns `compare()`. The token is confirmed if that is true, the subject can be watched, and it did not
    /// change meanwhile. A token must have the same subject each time.
    pub fn confirm(&self, token: u32, subject: Subject<'_, '_>, compare: impl FnOnce() -> bool) -> bool {
        let (object, keys) = match subject {
            Subject::Dict(dict, keys) => (dict.as_any(), keys),
            Subject::Class(class) => (class.as_any(), None),
            Subject::Function(function) => (function.as_any(), None),
        };
        let (py, address) = (object.py(), Address::of(object));
        let hashes: Option<Box<[_]>> = keys.and_then(|keys| keys.iter().map(plain_hash).collect());
        #[cfg(Py_3_12)]
        let start = callbacks::watcher_for(subject).map(|watcher| move || callbacks::start(watcher, subject));
        #[cfg(not(Py_3_12))]
        let start = None::<fn() -> bool>;
        // CPython calls back before it stores. Without the GIL, taking the subject's lock waits for such a store.
        let attempt = with_critical_section(object, || {
            let start = start?;
            REGISTRY.with(py, |registry| start().then(|| registry.subscribe(self.id, token, address, hashes)))
        });
        let is_true = compare();
        if let Some(attempt) = attempt.filter(|_| is_true) {
            REGISTRY.with(py, |registry| registry.confirm(self.id, token, attempt));
        }
        is_true
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        Python::try_attach(|py| REGISTRY.with(py, |registry| registry.remove(self.id)));
    }
}
