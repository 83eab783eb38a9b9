//! A map that finds Python objects without keeping them alive.

use std::hash::Hash;

use ahash::AHashMap;
use livescope_runtime::Lock;
use livescope_runtime::object::is_alive;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use super::Object;

pub(super) struct WeakValues<Key>(Lock<AHashMap<Key, Py<PyWeakrefReference>>>);

impl<Key> Default for WeakValues<Key> {
    fn default() -> Self {
        Self(Lock::default())
    }
}

impl<Key: Hash + Eq> WeakValues<Key> {
    pub fn get<'py>(&self, py: Python<'py>, key: &Key) -> Option<Object<'py>> {
        self.0.with(py, |all| Some(all.get(key)?.bind(py).clone()))?.upgrade()
    }

    pub fn insert(&self, key: Key, value: &Object<'_>) -> PyResult<()> {
        let reference = PyWeakrefReference::new(value)?.unbind();
        drop(self.0.with(value.py(), |all| all.insert(key, reference)));
        Ok(())
    }

    /// Each value calls this as it is dropped. A newer value may have taken its place.
    pub fn remove_if_dead(&self, key: &Key) {
        Python::try_attach(|py| {
            drop(self.0.with(py, |all| if is_alive(all.get(key)?) { None } else { all.remove(key) }));
        });
    }
}
