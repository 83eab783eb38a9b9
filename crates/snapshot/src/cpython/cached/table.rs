//! Finding the entries of one transform, and evicting the least recently used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use livescope_runtime::Lock;
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::arguments::{Call, Key};
use super::entry::Entry;

/// Options that differ may still hash alike.
type Bucket = SmallVec<[Arc<Entry>; 1]>;

pub(super) struct Table {
    index: Lock<Index>,
    maxsize: Option<usize>,
    hits: AtomicU64,
    misses: AtomicU64,
}

/// An entry is in both maps or in neither.
#[derive(Default)]
struct Index {
    by_key: AHashMap<Key, Bucket>,
    /// A hit only stamps its entry, which is filed again when it comes up for eviction.
    by_age: BTreeMap<(u64, usize), Arc<Entry>>,
}

fn place(entry: &Arc<Entry>) -> (u64, usize) {
    (entry.filed.load(Relaxed), Arc::as_ptr(entry).addr())
}

impl Table {
    pub fn new(maxsize: Option<usize>) -> Self {
        Self { index: Lock::default(), maxsize, hits: AtomicU64::new(0), misses: AtomicU64::new(0) }
    }

    #[inline]
    pub fn under(&self, py: Python<'_>, key: Key) -> Bucket {
        self.index.with(py, |index| match index.by_key.get(&key).map(Bucket::as_slice) {
            Some([only]) => Bucket::from_buf([only.clone()]),
            entries => entries.unwrap_or_default().into(),
        })
    }

    /// The result for this call, if it is current.
    #[inline]
    pub fn find<'py>(&self, call: &Call<'_, 'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = call.target.py();
        for entry in self.under(py, call.key).iter() {
            if entry.arguments.are_those_of(call)? && entry.is_current_for(call) {
                entry.used.store(increment(&self.hits) + self.misses.load(Relaxed), Relaxed);
                return Ok(Some(entry.result.bind(py).clone()));
            }
        }
        Ok(None)
    }

    /// Drops any result for this call.
    pub fn discard(&self, call: &Call<'_, '_>) -> PyResult<()> {
        let py = call.target.py();
        for entry in &self.under(py, call.key) {
            if entry.arguments.are_those_of(call)? {
                entry.discard(py);
            }
        }
        Ok(())
    }

    pub fn count_miss(&self) {
        increment(&self.misses);
    }

    pub fn insert(&self, py: Python<'_>, entry: Arc<Entry>) {
        let Some(shelf) = entry.shelf.upgrade() else { return };
        let now = self.hits.load(Relaxed) + self.misses.load(Relaxed);
        entry.used.store(now, Relaxed);
        entry.filed.store(now, Relaxed);
        shelf.with(py, |entries| entries.insert(Arc::as_ptr(&entry).addr(), entry.clone()));
        let evicted = self.index.with(py, |index| {
            index.by_key.entry(entry.key).or_default().push(entry.clone());
            index.by_age.insert(place(&entry), entry.clone());
            self.maxsize.filter(|&maxsize| index.by_age.len() > maxsize).and_then(|_| index.take_oldest())
        });
        evicted.inspect(|entry| entry.discard(py));
    }

    pub fn remove(&self, py: Python<'_>, entry: &Arc<Entry>) {
        self.index.with(py, |index| index.remove(entry));
    }

    pub fn clear(&self, py: Python<'_>) {
        self.hits.store(0, Relaxed);
        self.misses.store(0, Relaxed);
        self.index.with(py, std::mem::take).by_age.values().for_each(|entry| entry.discard(py));
    }

    pub fn statistics(&self, py: Python<'_>) -> (u64, u64, Option<usize>, usize) {
        let size = self.index.with(py, |index| index.by_age.len());
        (self.hits.load(Relaxed), self.misses.load(Relaxed), self.maxsize, size)
    }
}

impl Index {
    /// The caller has a reference too, so nothing is freed here.
    fn remove(&mut self, entry: &Arc<Entry>) {
        self.by_age.remove(&place(entry));
        let bucket = self.by_key.get_mut(&entry.key);
        if bucket.is_some_and(|bucket| {
            bucket.retain(|other| !Arc::ptr_eq(other, entry));
            bucket.is_empty()
        }) {
            self.by_key.remove(&entry.key);
        }
    }

    fn take_oldest(&mut self) -> Option<Arc<Entry>> {
        loop {
            let (_, entry) = self.by_age.pop_first()?;
            let used = entry.used.load(Relaxed);
            if entry.filed.swap(used, Relaxed) == used {
                self.remove(&entry);
                return Some(entry);
            }
            self.by_age.insert(place(&entry), entry);
        }
    }
}

/// The GIL already makes it atomic, and a locked instruction is a good part of a hit.
#[inline]
fn increment(counter: &AtomicU64) -> u64 {
    if cfg!(Py_GIL_DISABLED) {
        return counter.fetch_add(1, Relaxed) + 1;
    }
    let next = counter.load(Relaxed) + 1;
    counter.store(next, Relaxed);
    next
}
