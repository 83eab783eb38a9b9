//! What tells one call from another.

use livescope_runtime::{is_method, method_parts};
use pyo3::prelude::*;
use pyo3::types::PyType;
use smallvec::SmallVec;

use super::Object;
use super::equality::are_equal;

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
        if is_method(callable)
            && let Some((function, receiver)) = method_parts(callable)?
        {
            return Ok(Self { function: function.as_ptr().addr(), receiver: receiver.as_ptr().addr() });
        }
        Ok(Self { function: callable.as_ptr().addr(), receiver: 0 })
    }
}

/// Equal for calls that may share a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub target: Identity,
    parts_hash: u64,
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
}

impl<'py> KeyParts<'py> {
    #[inline(always)]
    pub fn push(&mut self, value: Object<'py>) {
        self.values.push(value);
    }

    /// Adds the length of a run of parts, or a marker, so that two ways to divide the same values differ.
    pub fn push_number(&mut self, py: Python<'py>, number: isize) {
        let Ok(number) = number.into_pyobject(py);
        self.push(number.into_any());
    }

    /// Hashes the parts by value, which may run Python code. A class goes by its address, whatever its metaclass says.
    pub fn key(&self, target: Identity) -> PyResult<Key> {
        let mut parts_hash = 0;
        for part in &self.values {
            let hash =
                if part.is_instance_of::<PyType>() { part.as_ptr().addr() } else { part.hash()? as usize };
            parts_hash = mix(parts_hash, hash);
        }
        Ok(Key { target, parts_hash })
    }

    /// Hashes the target and the parts by address.
    #[inline(always)]
    pub fn address_hash(&self, target: Identity) -> u64 {
        hash_of_addresses(target, self.values.iter().map(|part| part.as_ptr().addr()))
    }

    /// Whether an earlier call had these very objects. No Python code runs.
    #[inline(always)]
    pub fn are_identical_to(&self, earlier: &[Py<PyAny>]) -> bool {
        earlier.len() == self.values.len() && earlier.iter().zip(&self.values).all(|(old, new)| old.is(new))
    }

    /// Whether an earlier call had equal parts.
    pub fn are_equal_to(&self, earlier: &[Py<PyAny>]) -> PyResult<bool> {
        for (old, new) in earlier.iter().zip(&self.values) {
            if !old.is(new) && (new.is_instance_of::<PyType>() || !are_equal(old.bind(new.py()), new)?) {
                return Ok(false);
            }
        }
        Ok(earlier.len() == self.values.len())
    }
}

#[inline(always)]
fn mix(state: u64, word: usize) -> u64 {
    let product = u128::from((state ^ word as u64).wrapping_add(1)) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// It multiplies only once, since each step of a chain of multiplications would wait for the last.
#[inline(always)]
fn hash_of_addresses(target: Identity, parts: impl Iterator<Item = usize>) -> u64 {
    let start = target.function as u64 ^ (target.receiver as u64).rotate_left(29);
    mix(parts.fold(start, |state, part| state.rotate_left(19).wrapping_add(part as u64)), 0)
}

#[cfg(test)]
mod tests {
    use ahash::AHashSet;

    use super::*;

    #[test]
    fn neighbouring_objects_in_any_order_spread_over_a_table() {
        let target = Identity { function: 0x7f00_0000_1000, receiver: 0 };
        let addresses = || (0..32).map(|index| 0x7f00_0000_2000 + 32 * index);
        let pairs = addresses().flat_map(|first| addresses().map(move |second| [first, second]));
        let hashes: AHashSet<_> = pairs.map(|pair| hash_of_addresses(target, pair.into_iter())).collect();
        assert_eq!(hashes.len(), 1024);
        assert!(hashes.iter().map(|hash| hash % 1024).collect::<AHashSet<_>>().len() > 512);
    }

    #[test]
    fn a_part_that_hashes_to_zero_still_counts() {
        assert_ne!(mix(0, 0), 0);
        assert_ne!(mix(mix(0, 0), 1), mix(mix(0, 1), 0));
    }
}
