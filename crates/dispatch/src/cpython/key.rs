//! What tells one call from another.

use std::hash::{Hash, Hasher};

use livescope_runtime::method_parts;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyDict, PyFloat, PyFrozenSet, PyTuple};
use smallvec::{SmallVec, smallvec};

use super::Object;

/// The addresses of a callable. A bound method is made anew on each use, so it goes by what it binds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    function: usize,
    /// Zero if it is no method.
    receiver: usize,
}

impl Identity {
    #[inline(always)]
    pub fn of(callable: &Object<'_>) -> PyResult<Self> {
        Ok(match method_parts(callable)? {
            Some((function, receiver)) => {
                Self { function: function.as_ptr().addr(), receiver: receiver.as_ptr().addr() }
            }
            None => Self { function: callable.as_ptr().addr(), receiver: 0 },
        })
    }
}

/// Equal for calls that may share a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    target: Identity,
    parts_hash: u64,
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Identity { function, receiver } = self.target;
        state.write_u64(function as u64 ^ (receiver as u64).rotate_left(29) ^ self.parts_hash);
    }
}

impl Key {
    /// A key that is unique in the process, given the address of its table.
    pub fn within(self, table: usize) -> [u64; 4] {
        [table as u64, self.target.function as u64, self.target.receiver as u64, self.parts_hash]
    }
}

/// The values that tell apart the calls for one target, in a flat list.
#[derive(Default)]
pub(super) struct KeyParts<'py> {
    pub values: SmallVec<[Object<'py>; 12]>,
    hash: u64,
}

impl<'py> KeyParts<'py> {
    /// Adds a value that counts by equality. Its `__hash__` may be Python code.
    #[inline(always)]
    pub fn push(&mut self, value: Object<'py>) -> PyResult<()> {
        self.mix(value.hash()? as u64);
        self.values.push(value);
        Ok(())
    }

    /// Adds the class of `instance`, which counts by identity.
    #[inline]
    pub fn push_class_of(&mut self, instance: &Object<'py>) {
        self.mix(instance.get_type_ptr().addr() as u64);
        self.values.push(instance.get_type().into_any());
    }

    /// Adds the length of a run of parts, so that two ways to divide the same values differ.
    pub fn push_count(&mut self, py: Python<'py>, count: usize) -> PyResult<()> {
        self.push(count.into_pyobject(py)?.into_any())
    }

    #[inline]
    fn mix(&mut self, hash: u64) {
        self.hash = (self.hash.rotate_left(23) ^ hash).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline]
    pub fn key(&self, target: Identity) -> Key {
        Key { target, parts_hash: self.hash }
    }

    /// Whether an earlier call had these very objects. No Python code runs.
    #[inline]
    pub fn are_identical_to(&self, earlier: &[Py<PyAny>]) -> bool {
        let values = self.values.as_slice();
        earlier.len() == values.len() && (0..values.len()).all(|index| earlier[index].is(&values[index]))
    }

    /// Whether an earlier call had equal parts.
    pub fn matches(&self, earlier: &[Py<PyAny>]) -> PyResult<bool> {
        for (old, new) in earlier.iter().zip(&self.values) {
            if !old.is(new) && !is_same_value(old.bind(new.py()), new)? {
                return Ok(false);
            }
        }
        Ok(earlier.len() == self.values.len())
    }
}

/// Equal, and of one class, also inside tuples and frozen sets. `0.0` is not `-0.0`.
fn is_same_value<'py>(old: &Bound<'py, PyAny>, new: &Bound<'py, PyAny>) -> PyResult<bool> {
    let mut pairs: SmallVec<[_; 4]> = smallvec![(old.clone(), new.clone())];
    while let Some((old, new)) = pairs.pop() {
        let is_same = if old.is(&new) || old.get_type_ptr() != new.get_type_ptr() {
            old.is(&new)
        } else if let (Ok(old_float), Ok(new_float)) = (old.cast::<PyFloat>(), new.cast::<PyFloat>()) {
            old_float.value().to_bits() == new_float.value().to_bits() && old.eq(&new)?
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyComplex>(), new.cast_exact::<PyComplex>()) {
            let bits = |number: &Bound<'py, PyComplex>| [number.real(), number.imag()].map(f64::to_bits);
            bits(old) == bits(new)
        } else if let (Ok(old_items), Ok(new_items)) = (old.cast::<PyTuple>(), new.cast::<PyTuple>()) {
            pairs.extend(old_items.iter().zip(new_items));
            old_items.len() == new_items.len() && (old.is_exact_instance_of::<PyTuple>() || old.eq(&new)?)
        } else if let (Ok(old), Ok(new)) = (old.cast_exact::<PyFrozenSet>(), new.cast_exact::<PyFrozenSet>())
        {
            let twins = PyDict::new(old.py());
            old.iter().try_for_each(|member| twins.set_item(&member, &member))?;
            let before = pairs.len();
            for member in new {
                pairs.extend(twins.get_item(&member)?.map(|twin| (twin, member)));
            }
            old.len() == new.len() && pairs.len() - before == new.len()
        } else {
            old.eq(&new)?
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}
