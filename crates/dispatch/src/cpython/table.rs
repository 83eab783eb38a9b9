//! Finding the entries of one cache, and evicting the least recently used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use livescope_runtime::{Lock, Once, Turn, take_turn};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use smallvec::SmallVec;

use super::Object;
use super::entry::{Entry, discard_all};
use super::guard::SharedGuard;
use super::key::{Key, KeyParts};

/// Key parts that differ may still hash alike.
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

    pub fn under(&self, py: Python<'_>, key: Key) -> Bucket {
        self.index.with(py, |index| index.by_key.get(&key).cloned().unwrap_or_default())
    }

    /// The result for this call, counted as a hit, if its arguments' guards hold and `accept` takes its target's.
    #[inline(always)]
    pub fn find<'py>(
        &self,
        py: Python<'py>,
        key: Key,
        parts: &KeyParts<'py>,
        accept: impl FnOnce(&SharedGuard) -> bool,
    ) -> PyResult<Option<Object<'py>>> {
        let take = |entry: &Entry| {
            entry.used.store(self.now() + 1, Relaxed);
            (entry.result.bind(py).clone(), entry.target_guard.bind(py).clone())
        };
        // Most calls pass the very same objects again. Then the entry need not leave the lock, which would cost two
        // atomic instructions.
        let mut found = self.index.with(py, |index| {
            let entry = index.by_key.get(&key)?.first()?;
            (entry.argument_guards.is_empty() && parts.are_identical_to(&entry.parts)).then(|| take(entry))
        });
        if found.is_none() {
            found = self
                .entry(py, key, parts)?
                .filter(|entry| entry.argument_guards_hold(py))
                .map(|entry| take(&entry));
        }
        let Some((result, _)) = found.filter(|(_, guard)| accept(guard.get())) else { return Ok(None) };
        increment(&self.hits);
        Ok(Some(result))
    }

    #[inline]
    fn now(&self) -> u64 {
        self.hits.load(Relaxed) + self.misses.load(Relaxed)
    }

    /// The entry for this call, current or not.
    #[inline(never)]
    pub fn entry(&self, py: Python<'_>, key: Key, parts: &KeyParts<'_>) -> PyResult<Option<Arc<Entry>>> {
        for entry in self.under(py, key) {
            if parts.matches(&entry.parts)? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Drops any entry for this call.
    pub fn discard(&self, py: Python<'_>, key: Key, parts: &KeyParts<'_>) -> PyResult<()> {
        while let Some(entry) = self.entry(py, key, parts)? {
            entry.discard(py);
        }
        Ok(())
    }

    /// Drops a stale entry, and the others that have the same stale guard, which may hold much memory.
    pub fn discard_stale(&self, py: Python<'_>, entry: Arc<Entry>) {
        entry.discard(py);
        for shared in entry.guards().map(Py::get) {
            if shared.uses.load(Relaxed) > 1 && !shared.guard.holds(py) {
                self.discard_guarded_by(py, shared);
            }
        }
    }

    pub fn discard_guarded_by(&self, py: Python<'_>, guard: &SharedGuard) {
        let has_it = |entry: &&Arc<Entry>| entry.guards().any(|shared| std::ptr::eq(shared.get(), guard));
        discard_all(py, self.index.with(py, |index| index.by_age.values().filter(has_it).cloned().collect()));
    }

    /// Waits for any other thread that is making the result for this key.
    pub fn take_turn<'py>(&self, py: Python<'py>, key: Key) -> PyResult<Turn<'py>> {
        take_turn(py, key.within((&raw const *self).addr()))
    }

    pub fn count_miss(&self) {
        increment(&self.misses);
    }

    pub fn insert(&self, py: Python<'_>, entry: Entry) {
        let entry = Arc::new(entry);
        let Some(store) = entry.store.upgrade() else { return };
        let now = self.now();
        entry.used.store(now, Relaxed);
        entry.filed.store(now, Relaxed);
        store.with(py, |entries| entries.insert(Arc::as_ptr(&entry).addr(), entry.clone()));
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

    /// The named tuple that `cache_info()` gives.
    pub fn info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        static CLASS: Once<Py<PyAny>> = Once::new();
        let class = CLASS.get_or_try_init(py, || {
            let (fields, module) =
                ("hits misses maxsize currsize", [("module", "livescope")].into_py_dict(py)?);
            py.import("collections")?
                .call_method("namedtuple", ("CacheInfo", fields), Some(&module))
                .map(Bound::unbind)
        })?;
        let size = self.index.with(py, |index| index.by_age.len());
        class.bind(py).call1((self.hits.load(Relaxed), self.misses.load(Relaxed), self.maxsize, size))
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
fn increment(counter: &AtomicU64) {
    if cfg!(Py_GIL_DISABLED) {
        counter.fetch_add(1, Relaxed);
    } else {
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }
}
