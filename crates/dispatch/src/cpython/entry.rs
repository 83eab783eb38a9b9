//! One result, with what decides whether it still holds.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::guard::SharedGuard;
use super::key::{Key, KeyParts};
use super::store::{Entries, ResultStore};
use super::table::Table;

/// It is listed in a table, which finds it, and in a store, which shows the collector what it holds.
pub(super) struct Entry {
    pub key: Key,
    pub parts: Box<[Py<PyAny>]>,
    pub result: Py<PyAny>,
    pub target_guard: Py<SharedGuard>,
    pub argument_guards: Box<[Py<SharedGuard>]>,
    /// When it was last used, and the time under which the table has it filed.
    pub used: AtomicU64,
    pub filed: AtomicU64,
    /// References to the target and its receiver, whose callbacks discard the entry.
    death_notices: Vec<Py<PyWeakrefReference>>,
    table: Weak<Table>,
    pub store: Weak<Entries>,
}

impl Entry {
    pub fn new(
        (key, parts): (Key, &KeyParts<'_>),
        result: &Object<'_>,
        target_guard: Bound<'_, SharedGuard>,
        argument_guards: Vec<Py<SharedGuard>>,
        table: &Arc<Table>,
        store: &ResultStore,
    ) -> Self {
        let entry = Self {
            key,
            parts: parts.values.iter().map(|part| part.clone().unbind()).collect(),
            result: result.clone().unbind(),
            target_guard: target_guard.unbind(),
            argument_guards: argument_guards.into(),
            used: AtomicU64::new(0),
            filed: AtomicU64::new(0),
            death_notices: Vec::new(),
            table: Arc::downgrade(table),
            store: Arc::downgrade(&store.entries),
        };
        for shared in entry.guards() {
            shared.get().uses.fetch_add(1, Relaxed);
        }
        entry
    }

    /// Has the entry discarded when `object` dies. One that takes no weak reference is kept alive by the guard.
    pub fn discard_with(&mut self, object: &Object<'_>) -> PyResult<()> {
        let on_death = Py::new(object.py(), OnDeath { table: self.table.clone(), key: self.key })?;
        self.death_notices.extend(PyWeakrefReference::new_with(object, on_death).map(Bound::unbind));
        Ok(())
    }

    fn has_lost_target(&self, py: Python<'_>) -> bool {
        self.death_notices.iter().any(|reference| reference.bind(py).upgrade().is_none())
    }

    pub fn guards(&self) -> impl Iterator<Item = &Py<SharedGuard>> {
        [&self.target_guard].into_iter().chain(&self.argument_guards)
    }

    #[inline]
    pub fn argument_guards_hold(&self, py: Python<'_>) -> bool {
        self.argument_guards.iter().all(|shared| shared.get().guard.holds(py))
    }

    /// Takes it out of its table and its store. The caller's reference outlives both locks.
    pub fn discard(self: &Arc<Self>, py: Python<'_>) {
        self.table.upgrade().inspect(|table| table.remove(py, self));
        self.store
            .upgrade()
            .inspect(|store| drop(store.with(py, |entries| entries.remove(&Arc::as_ptr(self).addr()))));
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.result)?;
        self.parts.iter().try_for_each(|part| visit.call(part))?;
        self.death_notices.iter().try_for_each(|reference| visit.call(reference))?;
        self.guards().try_for_each(|shared| visit.call(shared))
    }
}

/// An entry may hold the last reference to another function with entries, and so on down a long
/// chain, so they are freed in a loop.
pub(super) fn discard_all(py: Python<'_>, entries: Vec<Arc<Entry>>) {
    thread_local! {
        /// `Some` while this thread is freeing entries further up its stack.
        static WAITING: RefCell<Option<Vec<Arc<Entry>>>> = const { RefCell::new(None) };
    }
    entries.iter().for_each(|entry| entry.discard(py));
    // If the thread is ending, the closure is dropped, and the entries with it.
    let _ = WAITING.try_with(|waiting| {
        let is_outermost = waiting.borrow().is_none();
        waiting.borrow_mut().get_or_insert_default().extend(entries);
        if is_outermost {
            std::iter::from_fn(|| waiting.borrow_mut().as_mut()?.pop()).for_each(drop);
            waiting.take();
        }
    });
}

/// Drops the results for a function or receiver that has died.
#[pyclass(frozen, module = "livescope")]
pub(super) struct OnDeath {
    table: Weak<Table>,
    key: Key,
}

#[pymethods]
impl OnDeath {
    fn __call__(&self, reference: &Bound<'_, PyAny>) {
        let py = reference.py();
        let entries = self.table.upgrade().map(|table| table.under(py, self.key)).unwrap_or_default();
        discard_all(py, entries.into_iter().filter(|entry| entry.has_lost_target(py)).collect());
    }
}
