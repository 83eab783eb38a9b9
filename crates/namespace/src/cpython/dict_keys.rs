//! A dictionary's hash table, read without comparing any key.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// `PyDictKeysObject` in `internal/pycore_dict.h`, up to its table of indices.
#[repr(C)]
struct KeysHead {
    references: ffi::Py_ssize_t,
    log2_size: u8,
    log2_index_bytes: u8,
    kind: u8,
    version: u32,
    usable: ffi::Py_ssize_t,
    entries: ffi::Py_ssize_t,
}

const DICT_KEYS_GENERAL: u8 = 0;
const DKIX_EMPTY: isize = -1;
const PERTURB_SHIFT: u32 = 5;

/// # Safety
/// The caller has the dictionary locked.
#[inline]
unsafe fn keys(dict: &Bound<'_, PyDict>) -> *const KeysHead {
    // SAFETY: it is a live dictionary, which always has a keys object.
    unsafe { (*dict.as_ptr().cast::<ffi::PyDictObject>()).ma_keys.cast() }
}

/// # Safety
/// The caller has the dictionary locked.
#[inline]
pub(super) unsafe fn has_only_string_keys(dict: &Bound<'_, PyDict>) -> bool {
    // SAFETY: the lock keeps the keys object alive.
    unsafe { (*keys(dict)).kind != DICT_KEYS_GENERAL }
}

/// The positions, as `PyDict_Next` takes them, of the entries that a look-up of `hash` would try.
///
/// # Safety
/// The caller has the dictionary locked, and it has a key that is not a string.
pub(super) unsafe fn candidates(dict: &Bound<'_, PyDict>, hash: isize) -> Vec<ffi::Py_ssize_t> {
    // SAFETY: the lock keeps the keys object alive. The indices follow its head, and the mask stays within them.
    let (keys, log2_size) = unsafe { (keys(dict), (*keys(dict)).log2_size) };
    // SAFETY: as above.
    let index_at = |slot: usize| unsafe {
        let indices = keys.add(1);
        match (*keys).log2_index_bytes - log2_size {
            0 => isize::from(*indices.cast::<i8>().add(slot)),
            1 => isize::from(*indices.cast::<i16>().add(slot)),
            2 => *indices.cast::<i32>().add(slot) as isize,
            _ => *indices.cast::<isize>().add(slot),
        }
    };
    let mask = (1_usize << log2_size) - 1;
    let probes = std::iter::successors(Some((hash as usize, hash as usize)), |&(slot, perturb)| {
        let perturb = perturb >> PERTURB_SHIFT;
        Some((slot.wrapping_mul(5).wrapping_add(perturb).wrapping_add(1), perturb))
    });
    // A table always has an empty slot. Other negative indices mark deleted entries.
    let indices = probes.map(|(slot, _)| index_at(slot & mask)).take_while(|&index| index != DKIX_EMPTY);
    indices.filter(|&index| index >= 0).collect()
}
