//! When two values may share a result.

use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, descriptor, dict, is_method, method_parts};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyString, PyTuple,
};
use smallvec::{SmallVec, smallvec};

use super::Object;

type Pairs<'py> = SmallVec<[(Object<'py>, Object<'py>); 8]>;

/// Objects may refer to themselves, so comparing their attributes gives up after this many.
const MAX_COMPARED_OBJECTS: usize = 256;

#[inline]
pub(super) fn is_scalar(value: &Object<'_>) -> bool {
    value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_none()
        || value.is_exact_instance_of::<PyBytes>()
        || value.is_exact_instance_of::<PyComplex>()
}

/// Whether it is a scalar, or tuples and frozen sets of them. Such a value cannot change, so it needs no guard.
pub(super) fn is_plain(value: &Object<'_>) -> bool {
    let mut pending: SmallVec<[_; 8]> = smallvec![value.clone()];
    while let Some(value) = pending.pop() {
        if let Ok(items) = value.cast_exact::<PyTuple>() {
            pending.extend(items);
        } else if let Ok(members) = value.cast_exact::<PyFrozenSet>() {
            pending.extend(members);
        } else if !is_scalar(&value) {
            return false;
        }
    }
    true
}

/// Equal, and of one class, also inside tuples and frozen sets. `0.0` is not `-0.0`.
pub(super) fn are_equal<'py>(old: &Object<'py>, new: &Object<'py>) -> PyResult<bool> {
    compare(old, new, |old, new, pairs| {
        if let (Ok(old), Ok(new)) = (old.cast::<PyFloat>(), new.cast::<PyFloat>())
            && old.value().to_bits() != new.value().to_bits()
        {
            return Ok(false);
        }
        Ok(push_items(old, new, pairs) && old.eq(new)?)
    })
}

/// Whether they are sure to have one fingerprint, since they are built alike from the same things.
/// It spares a call that passes a new `Scale(2)` each time a walk of the class.
pub(super) fn are_built_alike<'py>(old: &Object<'py>, new: &Object<'py>) -> PyResult<bool> {
    let (py, mut count) = (old.py(), 0);
    compare(old, new, |old, new, pairs| {
        count += 1;
        if count > MAX_COMPARED_OBJECTS {
            return Ok(false);
        }
        if is_method(old) {
            let (Some(old), Some(new)) = (method_parts(old)?, method_parts(new)?) else { return Ok(false) };
            return Ok(old.0.is(new.0) && old.1.is(new.1));
        }
        if let (Ok(old), Ok(new)) = (old.cast_exact::<PyList>(), new.cast_exact::<PyList>()) {
            pairs.extend(old.iter().zip(new));
            return Ok(old.len() == new.len());
        }
        if let (Ok(old), Ok(new)) = (old.cast_exact::<PyDict>(), new.cast_exact::<PyDict>()) {
            for (old, new) in dict::entries(old).zip(dict::entries(new)) {
                pairs.extend([(old.0, new.0), (old.1, new.1)]);
            }
            return Ok(old.len() == new.len());
        }
        let class = old.get_type();
        let base = class::native_base(&class);
        // A bare `object()` is nothing but its identity.
        if base.is(&class) || !(base.is(py.get_type::<PyAny>()) || base.is(py.get_type::<PyTuple>())) {
            return Ok(false);
        }
        for base in class::mro(&class) {
            for (_, slot) in class::declared_slots(base.cast()?)? {
                match (descriptor::read(&slot, old), descriptor::read(&slot, new)) {
                    (Some(old), Some(new)) => pairs.push((old, new)),
                    (None, None) => {}
                    _ => return Ok(false),
                }
            }
        }
        pairs.extend(instance_dict(old).map(Bound::into_any).zip(instance_dict(new).map(Bound::into_any)));
        Ok(push_items(old, new, pairs))
    })
}

/// Compares scalars, tuples and frozen sets itself. `other` gets any other two objects of one class, and may add
/// pairs of their parts.
fn compare<'py>(
    old: &Object<'py>,
    new: &Object<'py>,
    mut other: impl FnMut(&Object<'py>, &Object<'py>, &mut Pairs<'py>) -> PyResult<bool>,
) -> PyResult<bool> {
    let mut pairs: Pairs<'py> = smallvec![(old.clone(), new.clone())];
    while let Some((old, new)) = pairs.pop() {
        let is_same = if old.is(&new) || old.get_type_ptr() != new.get_type_ptr() {
            old.is(&new)
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyFloat>(), new.cast_exact::<PyFloat>()) {
            old.value().to_bits() == new.value().to_bits() && !old.value().is_nan()
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyComplex>(), new.cast_exact::<PyComplex>()) {
            let bits = |number: &Bound<'py, PyComplex>| [number.real(), number.imag()].map(f64::to_bits);
            bits(old) == bits(new)
        } else if is_scalar(&old) {
            old.eq(&new)?
        } else if old.is_exact_instance_of::<PyTuple>() {
            push_items(&old, &new, &mut pairs)
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyFrozenSet>(), new.cast_exact::<PyFrozenSet>())
        {
            push_members(old, new, &mut pairs)?
        } else {
            other(&old, &new, &mut pairs)?
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}

/// If they are tuples, adds the pairs of their items. False if their lengths differ.
fn push_items<'py>(old: &Object<'py>, new: &Object<'py>, pairs: &mut Pairs<'py>) -> bool {
    let (Ok(old), Ok(new)) = (old.cast::<PyTuple>(), new.cast::<PyTuple>()) else { return true };
    pairs.extend(old.iter().zip(new));
    old.len() == new.len()
}

/// Pairs each member with its equal in the other set. False if one has none.
fn push_members<'py>(
    old: &Bound<'py, PyFrozenSet>,
    new: &Bound<'py, PyFrozenSet>,
    pairs: &mut Pairs<'py>,
) -> PyResult<bool> {
    let old_members = PyDict::new(old.py());
    old.iter().try_for_each(|member| old_members.set_item(&member, &member))?;
    for member in new {
        let Some(equal) = old_members.get_item(&member)? else { return Ok(false) };
        pairs.push((equal, member));
    }
    Ok(old.len() == new.len())
}
