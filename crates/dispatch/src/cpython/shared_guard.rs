//! The guards of targets and of arguments, which the entries of a cache share.

use std::sync::{Arc, Weak};

use livescope_digest::Fingerprint;
use livescope_guard::Guard;
use livescope_manifest::{Manifest, diff};
use livescope_snapshot::cpython::{Options, Role, Watched, watch};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::key::Identity;
use super::weak_values::WeakValues;

/// A guard as a Python object, so that the collector counts its references once however many entries have it.
#[pyclass(frozen, weakref, module = "livescope")]
pub(super) struct SharedGuard {
    pub guard: Guard,
    pub manifest: Option<Manifest>,
    pub fingerprint: Option<Fingerprint>,
    pub has_memoizer: bool,
    key: (Identity, Role),
    pool: Weak<WeakValues<(Identity, Role)>>,
}

#[pymethods]
impl SharedGuard {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.guard.traverse(visit)
    }
}

impl Drop for SharedGuard {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.remove_if_dead(&self.key);
        }
    }
}

/// One line for each thing that differs. There are none unless both manifests were kept.
pub(super) fn changes(old: &Option<Manifest>, new: &Option<Manifest>) -> Vec<String> {
    old.iter().zip(new).flat_map(|(old, new)| diff(old, new)).map(|change| change.to_string()).collect()
}

/// The newest guard of each object, for one cache. Each lasts as long as an entry has it.
#[derive(Default)]
pub(super) struct GuardPool(Arc<WeakValues<(Identity, Role)>>);

impl GuardPool {
    /// The guard that `object` already has, if it holds, or else a new one.
    ///
    /// Not inlined, so that the walk's frames are off the stack while a recursive transform runs.
    #[inline(never)]
    pub fn current<'py>(
        &self,
        object: &Object<'py>,
        options: &Options,
        role: Role,
    ) -> PyResult<Bound<'py, SharedGuard>> {
        let (py, key) = (object.py(), (Identity::of(object)?, role));
        if let Some(Ok(known)) = self.0.get(py, &key).map(Bound::cast_into::<SharedGuard>)
            && known.get().guard.holds(py)?
        {
            return Ok(known);
        }
        let Watched { guard, manifest, fingerprint, has_memoizer } = watch(object, options, role)?;
        let shared = Bound::new(
            py,
            SharedGuard { guard, manifest, fingerprint, has_memoizer, key, pool: Arc::downgrade(&self.0) },
        )?;
        self.0.insert(key, &shared)?;
        Ok(shared)
    }
}
