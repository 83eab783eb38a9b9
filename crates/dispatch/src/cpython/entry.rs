//! One result, with what decides whether it still holds.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::compiler::SettingsId;
use super::equality::are_built_alike;
use super::key::{Key, KeyParts};
use super::lru::Age;
use super::shared_guard::SharedGuard;
use super::store::{Entries, ResultStore};
use super::table::Table;

/// It is listed in a table, which finds it, and in a store, which shows the collector what it holds.
pub(super) struct Entry {
    pub key: Key,
    pub address_hash: u64,
    pub parts: Box<[Py<PyAny>]>,
    pub result: Py<PyAny>,
    pub guards: Guards,
    pub age: Age,
    /// References to the target and its receiver, whose callbacks discard the entry.
    owner_references: Vec<Py<PyWeakrefReference>>,
    table: Weak<Table>,
    pub store: Weak<Entries>,
}

/// What a result depends on, besides its key.
pub(super) struct Guards {
    pub target: Py<SharedGuard>,
    /// For each key part that could change, its index and its guard.
    pub arguments: Box<[(usize, Py<SharedGuard>)]>,
    pub settings: SettingsId,
}

impl Guards {
    pub fn all(&self) -> impl Iterator<Item = &Py<SharedGuard>> {
        [&self.target].into_iter().chain(self.arguments.iter().map(|(_, shared)| shared))
    }

    /// Those that no longer hold. The guards in `current` have just been checked.
    pub fn stale_among(&self, py: Python<'_>, current: &Self) -> PyResult<Vec<&SharedGuard>> {
        let mut stale = Vec::new();
        for (shared, checked) in self.all().zip(current.all().map(Some).chain(std::iter::repeat(None))) {
            if !checked.is_some_and(|checked| checked.is(shared)) && !shared.get().guard.holds(py)? {
                stale.push(shared.get());
            }
        }
        Ok(stale)
    }

    /// Whether the arguments had the same values when the guards were made.
    pub fn have_same_fingerprints(&self, other: &Self) -> bool {
        let fingerprint = |(index, shared): &(usize, Py<SharedGuard>)| (*index, shared.get().fingerprint);
        self.arguments.iter().map(fingerprint).eq(other.arguments.iter().map(fingerprint))
    }
}

impl AsRef<Age> for Entry {
    fn as_ref(&self) -> &Age {
        &self.age
    }
}

impl Entry {
    pub fn new(
        (key, parts): (Key, &KeyParts<'_>),
        result: &Object<'_>,
        guards: Guards,
        table: &Arc<Table>,
        store: &ResultStore,
    ) -> Self {
        Self {
            key,
            address_hash: parts.address_hash(key.target),
            parts: parts.values.iter().map(|part| part.clone().unbind()).collect(),
            result: result.clone().unbind(),
            guards,
            age: Age::default(),
            owner_references: Vec::new(),
            table: Arc::downgrade(table),
            store: Arc::downgrade(&store.entries),
        }
    }

    /// Whether the result is sure to be right for these parts too, if its guards hold.
    pub fn fits(&self, parts: &KeyParts<'_>) -> PyResult<bool> {
        for &(index, _) in &self.guards.arguments {
            let Some(new) = parts.values.get(index) else { return Ok(false) };
            if !are_built_alike(self.parts[index].bind(new.py()), new)? {
                return Ok(false);
            }
        }
        parts.are_equal_to(&self.parts)
    }

    /// Has the entry discarded when `object` dies. One that takes no weak reference is kept alive by the guard.
    pub fn discard_with(&mut self, object: &Object<'_>) -> PyResult<()> {
        let on_death = Py::new(object.py(), OnDeath { table: self.table.clone(), key: self.key })?;
        self.owner_references.extend(PyWeakrefReference::new_with(object, on_death).map(Bound::unbind));
        Ok(())
    }

    fn has_lost_target(&self, py: Python<'_>) -> bool {
        self.owner_references.iter().any(|reference| reference.bind(py).upgrade().is_none())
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
        self.owner_references.iter().try_for_each(|reference| visit.call(reference))?;
        self.guards.all().try_for_each(|shared| visit.call(shared))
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
