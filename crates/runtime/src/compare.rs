//! Checks that a container holds exactly the expected objects, by identity and in order.
//!
//! Only the container's own memory is read. No item is touched, and no Python code runs.

use std::slice::from_raw_parts;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyDict, PyFrozenSet, PyFunction, PyList, PySet};

use crate::{Address, dict, field, function};

/// The items of a list.
#[inline]
pub fn list(list: &Bound<'_, PyList>, expected: &[Address]) -> bool {
    // SAFETY: the list is live and locked, and has that many pointers. Both they and addresses can be read as
    // numbers, which are compared with `memcmp`.
    with_critical_section(list, || unsafe {
        let (items, length) = ((*list.as_ptr().cast::<ffi::PyListObject>()).ob_item, list.len());
        length == expected.len()
            && (length == 0
                || from_raw_parts(items.cast::<usize>(), length)
                    == from_raw_parts(expected.as_ptr().cast::<usize>(), length))
    })
}

/// The members of a set or a frozen set, in the order of iteration. `None` if it is neither.
#[inline]
pub fn set(set: &Bound<'_, PyAny>, expected: &[Address]) -> Option<bool> {
    (set.is_instance_of::<PySet>() || set.is_instance_of::<PyFrozenSet>()).then_some(())?;
    let fields = set.as_ptr().cast::<ffi::PySetObject>();
    Some(with_critical_section(set, || {
        // SAFETY: the set is live and locked, and its table has `mask + 1` entries.
        let (size, table) =
            unsafe { ((*fields).used, from_raw_parts((*fields).table, (*fields).mask as usize + 1)) };
        let Some(last) = expected.len().checked_sub(1).filter(|_| size as usize == expected.len()) else {
            return size == 0 && expected.is_empty();
        };
        // The loop does not branch on whether an entry is used, because that branch would be unpredictable.
        let (mut next, mut differs) = (0, false);
        for entry in table {
            // A deleted entry has the hash -1.
            let is_used = !entry.key.is_null() & (entry.hash != -1);
            differs |= is_used & (Address::from(entry.key) != expected[last.min(next)]);
            next += usize::from(is_used);
        }
        !differs
    }))
}

/// Whether the dictionary behind `vars(object)` is this object. `None` if there is no fast way to tell.
#[inline]
pub fn instance_dict(object: &Bound<'_, PyAny>, expected: Address) -> Option<bool> {
    let field = field::instance_dict(object)?;
    // SAFETY: the object is live, and the pointer is read atomically.
    let found = unsafe { AtomicPtr::from_ptr(field.as_ptr()) }.load(Ordering::Relaxed);
    (!found.is_null()).then_some(Address::from(found) == expected)
}

/// The [fields](function::FIELD_NAMES) of a function.
#[inline]
pub fn function(function: &Bound<'_, PyFunction>, expected: &[Address; 5]) -> bool {
    let found = function::field_pointers(function);
    (0..5).fold(true, |is_same, index| is_same & (Address::from(found[index]) == expected[index]))
}

/// The keys and values of a dictionary, alternating.
#[inline]
pub fn dict(dict: &Bound<'_, PyDict>, expected: &[Address]) -> bool {
    with_critical_section(dict, || {
        if dict.len() * 2 != expected.len() {
            return false;
        }
        #[cfg(all(Py_3_13, not(Py_GIL_DISABLED)))]
        if let Some(is_same) = split_dict(dict, expected) {
            return is_same;
        }
        let mut position = 0;
        expected.chunks_exact(2).all(|pair| {
            dict::next_pointers(dict, &mut position)
                .is_some_and(|(key, value)| [key, value].map(Address::from) == pair)
        })
    })
}

/// The same for an instance's attributes, which have no version or watcher and so must be compared each time.
/// `None` unless the dictionary is [split](dict::reports_every_change).
#[cfg(all(Py_3_13, not(Py_GIL_DISABLED)))]
#[inline]
fn split_dict(dict: &Bound<'_, PyDict>, expected: &[Address]) -> Option<bool> {
    /// `struct _dictvalues` in `internal/pycore_dict.h`. After the values come their indices, in order of insertion.
    #[repr(C)]
    struct ValuesHead {
        capacity: u8,
        size: u8,
        embedded: u8,
        valid: u8,
        values: [Address; 0],
    }
    let fields = dict.as_ptr().cast::<ffi::PyDictObject>();
    // SAFETY: the dictionary is live, and the GIL keeps it as it is. A split one has `ma_used` indices, each of a
    // value and of an entry of the keys. Those entries are pairs of pointers, and follow the keys' table of indices.
    unsafe {
        let head = (*fields).ma_values.cast::<ValuesHead>();
        if head.is_null() {
            return None;
        }
        let values = (&raw const (*head).values).cast::<Address>();
        let order =
            from_raw_parts(values.add((*head).capacity.into()).cast::<u8>(), (*fields).ma_used as usize);
        let keys = (*fields).ma_keys.cast::<dict::KeysHead>();
        let entries = keys.add(1).byte_add(1 << (*keys).log2_index_bytes).cast::<[Address; 2]>();
        Some((0..order.len()).all(|place| {
            let index = order[place].into();
            (*entries.add(index))[0] == expected[2 * place] && *values.add(index) == expected[2 * place + 1]
        }))
    }
}
