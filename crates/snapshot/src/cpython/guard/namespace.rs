//! The checks on one module's globals, which are most of any guard.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::PyDict;

use super::Address;

pub(super) struct Namespace {
    pub dict: Py<PyDict>,
    pub bindings: Vec<Binding>,
    /// The dictionary's version when the bindings last held.
    version: AtomicU64,
}

pub(super) struct Binding {
    /// The guard owns it.
    pub name: Address,
    pub expected: Address,
    /// Where `PyDict_Next` last found the entry; negative if it has not looked.
    position: AtomicIsize,
}

impl Namespace {
    pub fn new(dict: Py<PyDict>) -> Self {
        Self { dict, bindings: Vec::new(), version: AtomicU64::new(0) }
    }

    pub fn expect(&mut self, name: Address, expected: Address) {
        self.bindings.push(Binding { name, expected, position: AtomicIsize::new(-1) });
    }

    #[inline]
    pub fn holds(&self, py: Python<'_>) -> bool {
        let dict = self.dict.bind(py);
        let version = version_of(dict);
        if version == Some(self.version.load(Relaxed)) {
            return true;
        }
        let holds = with_critical_section(dict, || self.bindings.iter().all(|binding| binding.holds(dict)));
        if let Some(version) = version.filter(|_| holds) {
            self.version.store(version, Relaxed);
        }
        holds
    }
}

/// A look-up is about twice the work of reading an entry whose place is known. Finding the place is a
/// scan, which is not worth it in a namespace larger than this.
const MOST_ENTRIES_SCANNED: usize = 1024;

impl Binding {
    #[inline]
    fn holds(&self, dict: &Bound<'_, PyDict>) -> bool {
        let mut position = self.position.load(Relaxed);
        if position >= 0 && next_entry(dict, &mut position) == Some((self.name, self.expected)) {
            return true;
        }
        // SAFETY: the guard owns the name.
        let found = dict.get_item(unsafe { self.name.bind(dict.py()) });
        let holds = found.is_ok_and(|found| Address::of_optional(found.as_ref()) == self.expected);
        if holds && position == -1 && self.expected != Address::NONE && version_of(dict).is_none() {
            self.find_position(dict);
        }
        holds
    }

    #[cold]
    fn find_position(&self, dict: &Bound<'_, PyDict>) {
        let mut position = 0;
        let is_found = (0..MOST_ENTRIES_SCANNED)
            .map_while(|_| next_entry(dict, &mut position))
            .any(|(name, _)| name == self.name);
        self.position.store(if is_found { position - 1 } else { -2 }, Relaxed);
    }
}

#[inline]
fn next_entry(dict: &Bound<'_, PyDict>, position: &mut isize) -> Option<(Address, Address)> {
    let (py, mut key, mut value) = (dict.py(), null_mut(), null_mut());
    // SAFETY: the dictionary is live and locked, and the call checks the position against its size.
    unsafe {
        (ffi::PyDict_Next(dict.as_ptr(), position, &mut key, &mut value) != 0)
            .then(|| (Address::of(&Borrowed::from_ptr(py, key)), Address::of(&Borrowed::from_ptr(py, value))))
    }
}

/// Until 3.14, every change to a module's dictionary gives it a new version (PEP 509).
#[inline]
fn version_of(_dict: &Bound<'_, PyDict>) -> Option<u64> {
    // SAFETY: it is a live dictionary, and we hold the GIL.
    #[cfg(not(any(Py_3_14, Py_GIL_DISABLED)))]
    #[allow(deprecated)]
    return Some(unsafe { (*_dict.as_ptr().cast::<ffi::PyDictObject>()).ma_version_tag })
        .filter(|&tag| tag != 0);
    #[cfg(any(Py_3_14, Py_GIL_DISABLED))]
    None
}
