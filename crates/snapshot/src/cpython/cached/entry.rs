//! One result, with what decides whether it still holds.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

use super::arguments::{Arguments, Call, Key};
use super::shelf::{Entries, Shelf};
use super::table::Table;
use crate::cpython::guard::Guard;

/// It is listed in a table, which finds it, and on a shelf, which shows the collector what it holds.
pub(super) struct Entry {
    pub key: Key,
    pub arguments: Arguments,
    pub result: Py<PyAny>,
    /// When it was last used, and the time under which the table has it filed.
    pub used: AtomicU64,
    pub filed: AtomicU64,
    guard: Guard,
    /// The function and the receiver, whose addresses are in the key.
    subjects: Box<[Subject]>,
    table: Weak<Table>,
    pub shelf: Weak<Entries>,
}

enum Subject {
    Weak(Py<PyWeakrefReference>),
    /// It has `__slots__` without `__weakref__`, or is a tuple.
    Strong(Py<PyAny>),
}

impl Entry {
    pub fn new(
        call: &Call<'_, '_>,
        guard: Guard,
        result: &Bound<'_, PyAny>,
        table: &Arc<Table>,
        shelf: &Shelf,
    ) -> PyResult<Arc<Self>> {
        let on_death = Bound::new(result.py(), OnDeath { table: Arc::downgrade(table), key: call.key })?;
        let subject =
            |object: &Bound<'_, PyAny>| match PyWeakrefReference::new_with(object, on_death.as_unbound()) {
                Ok(reference) => Subject::Weak(reference.unbind()),
                Err(_) => Subject::Strong(object.clone().unbind()),
            };
        Ok(Arc::new(Self {
            key: call.key,
            arguments: Arguments::of(call),
            result: result.clone().unbind(),
            used: AtomicU64::new(0),
            filed: AtomicU64::new(0),
            guard,
            subjects: [&call.function].into_iter().chain(&call.receiver).map(subject).collect(),
            table: Arc::downgrade(table),
            shelf: Arc::downgrade(&shelf.entries),
        }))
    }

    /// Whether the addresses in the key are still those of the same objects.
    #[inline]
    pub fn is_alive(&self, py: Python<'_>) -> bool {
        self.subjects.iter().all(|subject| match subject {
            Subject::Weak(reference) => reference.bind(py).upgrade().is_some(),
            Subject::Strong(_) => true,
        })
    }

    #[inline]
    pub fn is_current_for(&self, call: &Call<'_, '_>) -> bool {
        let py = call.target.py();
        // SAFETY: the call holds the very function and receiver that the guard leaves to it.
        self.key == call.key && self.is_alive(py) && unsafe { self.guard.holds(py) }
    }

    /// Takes it off its table and its shelf. The caller's reference outlives both locks.
    pub fn discard(self: &Arc<Self>, py: Python<'_>) {
        self.table.upgrade().inspect(|table| table.remove(py, self));
        self.shelf
            .upgrade()
            .inspect(|shelf| drop(shelf.with(py, |entries| entries.remove(&Arc::as_ptr(self).addr()))));
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.result)?;
        self.arguments.positional.iter().try_for_each(|option| visit.call(option))?;
        self.arguments
            .keywords
            .iter()
            .try_for_each(|(name, option)| visit.call(name).and_then(|()| visit.call(option)))?;
        self.subjects.iter().try_for_each(|subject| match subject {
            Subject::Weak(reference) => visit.call(reference),
            Subject::Strong(object) => visit.call(object),
        })?;
        self.guard.traverse(visit)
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
struct OnDeath {
    table: Weak<Table>,
    key: Key,
}

#[pymethods]
impl OnDeath {
    fn __call__(&self, reference: &Bound<'_, PyAny>) {
        let py = reference.py();
        let entries = self.table.upgrade().map(|table| table.under(py, self.key)).unwrap_or_default();
        discard_all(py, entries.into_iter().filter(|entry| !entry.is_alive(py)).collect());
    }
}
