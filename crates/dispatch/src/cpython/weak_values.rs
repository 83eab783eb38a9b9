//! A map that finds Python objects without keeping them alive.

use std::hash::Hash;

use ahash::AHashMap;
use livescope_runtime::Lock;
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
            // PyO3 clears the weak references to an object only after dropping it, but they no longer upgrade.
            let reference = self.0.with(py, |all| Some(all.get(key)?.bind(py).clone()));
            if let Some(dead) = reference.filter(|reference| reference.upgrade().is_none()) {
                drop(self.0.with(py, |all| if all.get(key)?.is(&dead) { all.remove(key) } else { None }));
            }
        });
    }
}
