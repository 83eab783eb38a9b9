//! Subscripts that run no user code.

use livescope_runtime::class::{self, Slot};
use livescope_runtime::{dict, object};
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{
    PyBytes, PyComplex, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyRange, PySlice, PyString, PyTuple,
    PyType,
};

use crate::Lookup;

/// Keys nested deeper than this are compared by identity, which bounds the recursion.
const MAX_KEY_DEPTH: usize = 16;

/// `container[key]` for an exact `tuple`, `list` or `dict`; any other container is `RunsCode`.
///
/// A key that is not a built-in value matches by identity. If there is no match, but a user's `__eq__`
/// might find one, that is `RunsCode` too.
pub fn item<'py>(
    container: &Bound<'py, PyAny>,
    key: &Bound<'py, PyAny>,
) -> PyResult<Lookup<Bound<'py, PyAny>, PyErr>> {
    if let Ok(dict) = container.cast_exact::<PyDict>() {
        return with_critical_section(dict, || {
            if key.is_exact_instance_of::<PyString>() && dict::has_only_string_keys(dict) {
                dict.get_item(key).map(Lookup::from)
            } else {
                search(dict, key)
            }
        });
    }
    let is_sequence =
        container.is_exact_instance_of::<PyTuple>() || container.is_exact_instance_of::<PyList>();
    if is_sequence && key.is_instance_of::<PyInt>() {
        // An `int` key never has its `__index__` called, so the only possible error is `IndexError`.
        return Ok(container.get_item(key).ok().into());
    }
    let may_index = object::is_index(key) || key.is_instance_of::<PySlice>();
    Ok(if is_sequence && !may_index { Lookup::Missing } else { Lookup::RunsCode })
}

/// CPython's own look-up would call the `__eq__` of any stored key whose hash collides.
fn search<'py>(dict: &Bound<'py, PyDict>, key: &Bound<'py, PyAny>) -> super::Answer<'py> {
    let key_is_plain = compares_natively(key, MAX_KEY_DEPTH);
    // `None` where only a user's `__eq__` could tell. Comparing bytes with a string is an error under `-bb`.
    let matches = |stored: &Bound<'py, PyAny>| match stored.is(key) {
        true => Some(true),
        false => (key_is_plain && compares_natively(stored, MAX_KEY_DEPTH))
            .then(|| stored.eq(key).unwrap_or(false)),
    };

    let is_scalar = key.is_exact_instance_of::<PyInt>() || key.is_exact_instance_of::<PyString>();
    let positions = if is_scalar { dict::positions_for_hash(dict, key.hash()?) } else { Vec::new() };
    let mut entries = positions.into_iter().filter_map(|mut position| dict::next_entry(dict, &mut position));
    if let Some((_, value)) = entries.find(|(stored, _)| matches(stored) == Some(true)) {
        return Ok(Lookup::Found(value));
    }

    let mut is_certain = true;
    for (stored, value) in dict::entries(dict) {
        match matches(&stored) {
            Some(true) => return Ok(Lookup::Found(value)),
            answer => is_certain &= answer.is_some(),
        }
    }
    Ok(if is_certain { Lookup::Missing } else { Lookup::RunsCode })
}

/// Whether the value and everything in it use built-in equality and hashing.
fn compares_natively(value: &Bound<'_, PyAny>, depth: usize) -> bool {
    let py = value.py();
    let slots = |class: Bound<'_, PyType>| [Slot::Compare, Slot::Hash].map(|slot| class::slot(&class, slot));
    let own = slots(value.get_type());
    let is_that_of = |class| slots(class) == own;
    let part_is_plain = |part: &Bound<'_, PyAny>| depth > 0 && compares_natively(part, depth - 1);
    if let Ok(tuple) = value.cast::<PyTuple>() {
        return is_that_of(py.get_type::<PyTuple>()) && tuple.as_slice().iter().all(part_is_plain);
    }
    if let Ok(set) = value.cast_exact::<PyFrozenSet>() {
        return set.iter().all(|part| part_is_plain(&part));
    }
    // An object that compares by identity may have any `__hash__`, as enum members do.
    value.is_none()
        || own[0] == class::slot(&py.get_type::<PyAny>(), Slot::Compare)
        || [
            py.get_type::<PyInt>(),
            py.get_type::<PyString>(),
            py.get_type::<PyFloat>(),
            py.get_type::<PyBytes>(),
            py.get_type::<PyComplex>(),
            py.get_type::<PyRange>(),
        ]
        .into_iter()
        .any(is_that_of)
}
