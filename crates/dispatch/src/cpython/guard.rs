//! What this crate needs of a guard, and how entries come to share one.

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use livescope_runtime::Lock;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyTuple, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::key::Identity;

/// Says whether all that a function uses is as it was.
pub trait Guard: Any + Send + Sync {
    /// False once anything has changed. Also false once the function, or a method's receiver, has died.
    fn holds(&self, py: Python<'_>) -> bool;

    /// One line for each thing that `newer`, a guard of the same maker for the same function, saw differently.
    fn changes(&self, newer: &dyn Guard) -> Vec<String>;

    /// Shows the collector the objects held.
    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError>;
}

/// Makes the guards of one cache.
pub trait GuardMaker: Send + Sync + 'static {
    /// A guard for `function`, which may be any callable.
    fn guard(&self, function: &Bound<'_, PyAny>, role: Role) -> PyResult<Box<dyn Guard>>;

    /// Shows the collector the objects held.
    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError>;
}

/// Why a guard is wanted. Only a dispatcher asks for [`Guard::changes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The first argument of a cached transform. Its guard should not keep it, or its receiver, alive.
    CachedTarget,
    /// A callable among the other arguments.
    CachedArgument,
    /// The function that a dispatcher compiles.
    DispatcherTarget,
    /// A callable among its static arguments.
    DispatcherArgument,
}

/// A guard as a Python object, so that the collector counts its references once however many entries have it.
#[pyclass(frozen, weakref, module = "livescope")]
pub(super) struct SharedGuard {
    pub guard: Box<dyn Guard>,
    /// How many entries have been made with it.
    pub uses: AtomicUsize,
    key: (Identity, Role),
    listed_in: Weak<Latest>,
}

/// The address of the newest guard for each function, and a weak reference to it.
type Latest = Lock<AHashMap<(Identity, Role), (usize, Py<PyWeakrefReference>)>>;

#[pymethods]
impl SharedGuard {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.guard.traverse(visit)
    }
}

impl Drop for SharedGuard {
    fn drop(&mut self) {
        let (Some(latest), address) = (self.listed_in.upgrade(), (&raw const *self).addr()) else { return };
        Python::try_attach(|py| {
            drop(latest.with(py, |latest| {
                latest.get(&self.key).filter(|(listed, _)| *listed == address)?;
                latest.remove(&self.key)
            }));
        });
    }
}

/// The guards of one cache. Each lasts as long as an entry has it.
pub(super) struct GuardPool {
    pub maker: Box<dyn GuardMaker>,
    latest: Arc<Latest>,
}

impl GuardPool {
    pub fn new(maker: Box<dyn GuardMaker>) -> Self {
        Self { maker, latest: Arc::default() }
    }

    /// The guard that `function` already has, if it holds, or else a new one.
    ///
    /// Out of line, so that the maker's frames are off the stack while a recursive transform runs.
    #[inline(never)]
    pub fn current<'py>(&self, function: &Object<'py>, role: Role) -> PyResult<Bound<'py, SharedGuard>> {
        let (py, key) = (function.py(), (Identity::of(function)?, role));
        let known = self.latest.with(py, |latest| Some(latest.get(&key)?.1.bind(py).clone()));
        let known = known.and_then(|reference| reference.upgrade()?.cast_into::<SharedGuard>().ok());
        if let Some(known) = known.filter(|known| known.get().guard.holds(py)) {
            return Ok(known);
        }
        let (guard, listed_in) = (self.maker.guard(function, role)?, Arc::downgrade(&self.latest));
        let shared = Bound::new(py, SharedGuard { guard, uses: AtomicUsize::new(0), key, listed_in })?;
        let listing = ((&raw const *shared.get()).addr(), PyWeakrefReference::new(&shared)?.unbind());
        drop(self.latest.with(py, |latest| latest.insert(key, listing)));
        Ok(shared)
    }

    /// The same for each callable among `values`, also inside tuples and frozen sets.
    pub fn current_among<'py>(
        &self,
        mut values: Vec<Object<'py>>,
        role: Role,
    ) -> PyResult<Vec<Py<SharedGuard>>> {
        let (mut guards, mut seen) = (Vec::new(), AHashMap::new());
        while let Some(value) = values.pop() {
            if seen.insert(value.as_ptr(), value.clone()).is_some() {
                continue;
            }
            if value.is_callable() {
                guards.push(self.current(&value, role)?.unbind());
            } else if let Ok(items) = value.cast::<PyTuple>() {
                values.extend(items);
            } else if let Ok(members) = value.cast_exact::<PyFrozenSet>() {
                values.extend(members);
            }
        }
        Ok(guards)
    }
}
