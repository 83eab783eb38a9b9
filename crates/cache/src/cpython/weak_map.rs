//! Rust values that last as long as a Python object.

use livescope_runtime::Lock;
use pyo3::prelude::*;

use super::weak_key::{PyWeakKey, address};
use crate::identity_map::IdentityMap;

/// A map keyed by object identity, for use as a `static`. An entry is removed when its key dies.
///
/// The garbage collector cannot see the values, so a value that refers to its own key leaks it. Values are cloned
/// under a [`Lock`], so `V::clone` must not run Python code. An `Arc` is fine.
pub struct WeakMap<V> {
    entries: Lock<IdentityMap<PyWeakKey, V>>,
}

impl<V: Clone + Send + 'static> WeakMap<V> {
    /// An empty map.
    pub const fn new() -> Self {
        Self { entries: Lock::new(IdentityMap::new()) }
    }

    /// The value for this object, by identity.
    #[inline]
    pub fn get(&self, key: &Bound<'_, PyAny>) -> Option<V> {
        self.entries.with(key.py(), |entries| entries.get(address(key)).cloned())
    }

    /// Stores `value` unless `key` already has one, and returns the stored value.
    ///
    /// It is a `TypeError` if `key` cannot be weakly referenced.
    pub fn insert(&'static self, key: &Bound<'_, PyAny>, value: V) -> PyResult<V> {
        let weak = self.weak_key(key)?;
        let (stored, _dropped_unlocked) =
            self.entries.with(key.py(), |entries| match entries.get(address(key)) {
                Some(first) => (first.clone(), Some((weak, value))),
                None => (value.clone(), entries.insert(address(key), weak, value)),
            });
        Ok(stored)
    }

    /// Stores `value` in place of any that `key` has.
    pub fn replace(&'static self, key: &Bound<'_, PyAny>, value: V) -> PyResult<()> {
        let weak = self.weak_key(key)?;
        drop(self.entries.with(key.py(), |entries| entries.insert(address(key), weak, value)));
        Ok(())
    }

    /// A weak reference that removes the entry when `key` dies.
    fn weak_key(&'static self, key: &Bound<'_, PyAny>) -> PyResult<PyWeakKey> {
        PyWeakKey::new(key, |py, address| {
            drop(self.entries.with(py, |entries| entries.remove_if_dead(address)))
        })
    }
}

impl<V: Clone + Send + 'static> Default for WeakMap<V> {
    fn default() -> Self {
        Self::new()
    }
}
