//! The two-level cache for keys that Python owns.

use std::sync::Arc;

use livescope_runtime::{Lock, class, enter, function, intern, is_method};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction};
use pyo3::{PyTraverseError, PyVisit};

use super::weak_key::{PyWeakKey, address};
use crate::identity_map::IdentityMap;

/// A Python dictionary for each key. Keys are held weakly and compared by identity.
pub struct Buckets(Arc<Lock<IdentityMap<PyWeakKey, Py<PyDict>>>>);

impl Buckets {
    /// Whether there is a value for `key` and `subkey`. It creates no bucket.
    ///
    /// It is a `TypeError` if `key` cannot be weakly referenced.
    #[inline]
    pub fn has(&self, key: &Bound<'_, PyAny>, subkey: &Bound<'_, PyAny>) -> PyResult<bool> {
        match self.existing(key) {
            Some(bucket) => bucket.contains(subkey),
            None if class::has_weak_references(&key.get_type()) => Ok(false),
            None => Err(PyTypeError::new_err(format!(
                "cannot create weak reference to '{}' object",
                key.get_type().name()?
            ))),
        }
    }

    /// The bucket of `key`, made empty if there was none.
    ///
    /// It is a `TypeError` if `key` cannot be weakly referenced.
    #[inline]
    pub fn bucket<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        self.existing(key).map_or_else(|| self.create(key), Ok)
    }

    /// How many keys have a bucket.
    pub fn count(&self, py: Python<'_>) -> usize {
        self.0.with(py, |buckets| buckets.len_with_dead())
    }

    /// Visits the buckets for Python's garbage collector.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(visit, |buckets, visit| buckets.values().try_for_each(|bucket| visit.call(bucket)))
    }

    #[inline]
    fn existing<'py>(&self, key: &Bound<'py, PyAny>) -> Option<Bound<'py, PyDict>> {
        self.0.with(key.py(), |buckets| buckets.get(address(key)).map(|bucket| bucket.bind(key.py()).clone()))
    }

    #[cold]
    fn create<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let (py, table) = (key.py(), Arc::downgrade(&self.0));
        let weak = PyWeakKey::new(key, move |py, address| {
            drop(table.upgrade().and_then(|table| table.with(py, |buckets| buckets.remove_if_dead(address))));
        })?;
        let fresh = PyDict::new(py).unbind();
        let (stored, _dropped_unlocked) = self.0.with(py, |buckets| match buckets.get(address(key)) {
            Some(first) => (first.clone_ref(py), Some((weak, fresh))),
            None => (fresh.clone_ref(py), buckets.insert(address(key), weak, fresh)),
        });
        Ok(stored.into_bound(py))
    }
}

impl Default for Buckets {
    fn default() -> Self {
        Self(Arc::new(Lock::new(IdentityMap::new())))
    }
}

/// The key that all functions with one body share: `entity.__code__`, or else the entity.
#[inline]
pub fn code_key<'py>(entity: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if let Ok(function) = entity.cast::<PyFunction>() {
        return Ok(function::code(function)?.into_object().into_any());
    }
    enter()?;
    Ok(entity.getattr_opt(intern!(entity.py(), "__code__"))?.unwrap_or_else(|| entity.clone()))
}

/// The key that the bound methods of one function share: its function, or else the entity.
#[inline]
pub fn unbound_key<'py>(entity: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if is_method(entity) { entity.getattr(intern!(entity.py(), "__func__")) } else { Ok(entity.clone()) }
}
