//! Subscripts that run no user code.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyDict, PyFrozenSet, PyInt, PyList, PySlice, PyString, PyTuple};

use super::class::slot;
use super::dict_keys::{candidates, has_only_string_keys};
use crate::Lookup;

/// Keys nested deeper match by identity, which bounds the recursion.
const DEEPEST_KEY: usize = 16;

/// `container[key]` for an exact `tuple`, `list` or `dict`; any other container is `RunsCode`.
///
/// A key that is not a built-in value matches by identity. If there is no match, but a user's `__eq__`
/// might find one, that is `RunsCode` too.
pub fn item<'py>(
    container: &Bound<'py, PyAny>,
    key: &Bound<'py, PyAny>,
) -> PyResult<Lookup<Bound<'py, PyAny>, PyErr>> {
    if let Ok(dict) = container.cast_exact::<PyDict>() {
        // SAFETY: the section locks the dictionary.
        return with_critical_section(dict, || unsafe {
            if key.is_exact_instance_of::<PyString>() && has_only_string_keys(dict) {
                dict.get_item(key).map(Lookup::from)
            } else {
                search(dict, key)
            }
        });
    }
    let is_sequence =
        container.is_exact_instance_of::<PyTuple>() || container.is_exact_instance_of::<PyList>();
    if is_sequence && key.is_instance_of::<PyInt>() {
        // An `int` is never asked for its `__index__`, so the only error is one of range.
        return Ok(container.get_item(key).ok().into());
    }
    // SAFETY: the key is live, and the call cannot fail.
    let may_index = unsafe { ffi::PyIndex_Check(key.as_ptr()) } != 0 || key.is_instance_of::<PySlice>();
    Ok(if is_sequence && !may_index { Lookup::Missing } else { Lookup::RunsCode })
}

/// CPython's own look-up would call the `__eq__` of any stored key whose hash collides.
///
/// # Safety
/// The caller has the dictionary locked.
unsafe fn search<'py>(dict: &Bound<'py, PyDict>, key: &Bound<'py, PyAny>) -> super::Answer<'py> {
    let key_is_plain = compares_natively(key, DEEPEST_KEY);
    let next = |position: &mut ffi::Py_ssize_t| {
        let (py, mut stored, mut value) = (dict.py(), null_mut(), null_mut());
        // SAFETY: the dictionary is live and locked, and the call checks the position against its size.
        // It gives borrowed references.
        unsafe {
            (ffi::PyDict_Next(dict.as_ptr(), position, &mut stored, &mut value) != 0)
                .then(|| (Bound::from_borrowed_ptr(py, stored), Bound::from_borrowed_ptr(py, value)))
        }
    };
    // `None` where only a user's `__eq__` could tell. Comparing bytes with a string is an error under `-bb`.
    let matches = |stored: &Bound<'py, PyAny>| match stored.is(key) {
        true => Some(true),
        false => {
            (key_is_plain && compares_natively(stored, DEEPEST_KEY)).then(|| stored.eq(key).unwrap_or(false))
        }
    };

    let is_scalar = key.is_exact_instance_of::<PyInt>() || key.is_exact_instance_of::<PyString>();
    // SAFETY: the caller has the lock, and hashing a scalar runs no code that could release it.
    let positions = unsafe {
        if is_scalar && !has_only_string_keys(dict) { candidates(dict, key.hash()?) } else { Vec::new() }
    };
    let mut entries = positions.iter().filter_map(|&position| next(&mut { position }));
    if let Some((_, value)) = entries.find(|(stored, _)| matches(stored) == Some(true)) {
        return Ok(Lookup::Found(value));
    }

    let (mut position, mut is_certain) = (0, true);
    while let Some((stored, value)) = next(&mut position) {
        match matches(&stored) {
            Some(true) => return Ok(Lookup::Found(value)),
            answer => is_certain &= answer.is_some(),
        }
    }
    Ok(if is_certain { Lookup::Missing } else { Lookup::RunsCode })
}

/// Whether the value compares and hashes as a built-in one does, all the way down.
fn compares_natively(value: &Bound<'_, PyAny>, depth: usize) -> bool {
    let compare = slot!(value.get_type_ptr(), tp_richcompare);
    let hash = slot!(value.get_type_ptr(), tp_hash);
    let is_that_of = |class: *const ffi::PyTypeObject| {
        (compare, hash) == (slot!(class, tp_richcompare), slot!(class, tp_hash))
    };
    let part_is_plain = |part: &Bound<'_, PyAny>| depth > 0 && compares_natively(part, depth - 1);
    if let Ok(tuple) = value.cast::<PyTuple>() {
        return is_that_of(&raw const ffi::PyTuple_Type) && tuple.as_slice().iter().all(part_is_plain);
    }
    if let Ok(set) = value.cast_exact::<PyFrozenSet>() {
        return set.iter().all(|part| part_is_plain(&part));
    }
    // What is equal only to itself may hash as it likes, as enum members do.
    value.is_none()
        || compare == slot!(&raw const ffi::PyBaseObject_Type, tp_richcompare)
        || [
            &raw const ffi::PyLong_Type,
            &raw const ffi::PyUnicode_Type,
            &raw const ffi::PyFloat_Type,
            &raw const ffi::PyBytes_Type,
            &raw const ffi::PyComplex_Type,
            &raw const ffi::PyRange_Type,
        ]
        .into_iter()
        .any(is_that_of)
}
