//! A dictionary's entries, read without hashing or comparing any key.
//!
//! Unlike PyO3's iterator, none of these panics when the dictionary changes meanwhile. An entry may then be
//! missed or seen twice.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::PyDict;

type KeyValue<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

/// Each key with its value, in order.
#[inline]
pub fn entries<'py>(dict: &Bound<'py, PyDict>) -> impl Iterator<Item = KeyValue<'py>> {
    let mut position = 0;
    std::iter::from_fn(move || next_entry(dict, &mut position))
}

/// The first entry at or after `position`, which is moved past it. The start is zero.
#[inline]
pub fn next_entry<'py>(dict: &Bound<'py, PyDict>, position: &mut isize) -> Option<KeyValue<'py>> {
    let py = dict.py();
    with_critical_section(dict, || {
        let (key, value) = next_pointers(dict, position)?;
        // SAFETY: the dictionary owns both, and is still locked.
        Some(unsafe { (Bound::from_borrowed_ptr(py, key), Bound::from_borrowed_ptr(py, value)) })
    })
}

/// As [`next_entry`], but it takes no references, so the pointers are only for comparing.
#[inline]
pub fn next_pointers(
    dict: &Bound<'_, PyDict>,
    position: &mut isize,
) -> Option<(*mut ffi::PyObject, *mut ffi::PyObject)> {
    let (mut key, mut value) = (null_mut(), null_mut());
    // SAFETY: the dictionary is live and locked, and the call checks the position against its size.
    with_critical_section(
        dict,
        || unsafe { ffi::PyDict_Next(dict.as_ptr(), position, &mut key, &mut value) } != 0,
    )
    .then_some((key, value))
}

/// Whether each change to it also changes its version, and is reported to its watchers.
///
/// An instance's dictionary is often *split*: it shares its keys with other instances, and from 3.13 on its values
/// may lie in the instance. A store to an attribute then leaves the version alone, and 3.13.0 does not report it.
/// A dictionary that is not split never becomes so.
#[inline]
pub fn reports_every_change(dict: &Bound<'_, PyDict>) -> bool {
    let fields = dict.as_ptr().cast::<ffi::PyDictObject>();
    // SAFETY: the dictionary is live and locked.
    !cfg!(Py_3_13) || with_critical_section(dict, || unsafe { (*fields).ma_values }.is_null())
}

/// `PyDictKeysObject` in `internal/pycore_dict.h`, up to its table of indices.
#[repr(C)]
pub(crate) struct KeysHead {
    references: ffi::Py_ssize_t,
    log2_size: u8,
    pub log2_index_bytes: u8,
    kind: u8,
    version: u32,
    usable: ffi::Py_ssize_t,
    entries: ffi::Py_ssize_t,
}

const DICT_KEYS_GENERAL: u8 = 0;
const DKIX_EMPTY: isize = -1;
const PERTURB_SHIFT: u32 = 5;

/// Whether every key is sure to be exactly a `str`. Looking up a `str` then runs no user code.
#[inline]
pub fn has_only_string_keys(dict: &Bound<'_, PyDict>) -> bool {
    let fields = dict.as_ptr().cast::<ffi::PyDictObject>();
    // SAFETY: a live dictionary always has a keys object, which the lock keeps alive.
    with_critical_section(dict, || unsafe { (*(*fields).ma_keys.cast::<KeysHead>()).kind })
        != DICT_KEYS_GENERAL
}

/// The positions of the entries that a look-up of `hash` would try. It is empty if all keys are strings.
pub fn positions_for_hash(dict: &Bound<'_, PyDict>, hash: isize) -> Vec<isize> {
    let probes = std::iter::successors(Some((hash as usize, hash as usize)), |&(slot, perturb)| {
        let perturb = perturb >> PERTURB_SHIFT;
        Some((slot.wrapping_mul(5).wrapping_add(perturb).wrapping_add(1), perturb))
    });
    // SAFETY: the lock keeps the keys object alive. The indices follow its head, and the mask stays within them.
    with_critical_section(dict, || unsafe {
        let keys = (*dict.as_ptr().cast::<ffi::PyDictObject>()).ma_keys.cast::<KeysHead>();
        if (*keys).kind != DICT_KEYS_GENERAL {
            return Vec::new();
        }
        let (indices, mask) = (keys.add(1), (1_usize << (*keys).log2_size) - 1);
        let index_at = |slot: usize| match (*keys).log2_index_bytes - (*keys).log2_size {
            0 => isize::from(*indices.cast::<i8>().add(slot)),
            1 => isize::from(*indices.cast::<i16>().add(slot)),
            2 => *indices.cast::<i32>().add(slot) as isize,
            _ => *indices.cast::<isize>().add(slot),
        };
        // A table always has an empty slot. Other negative indices mark deleted entries.
        let tried = probes.map(|(slot, _)| index_at(slot & mask)).take_while(|&index| index != DKIX_EMPTY);
        tried.filter(|&index| index >= 0).collect()
    })
}
