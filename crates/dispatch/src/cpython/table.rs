//! Finding the entries of one cache, and evicting the least recently used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use hashbrown::HashTable;
use livescope_runtime::{Lock, Once, Turn, enter, take_turn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use smallvec::SmallVec;

use super::Object;
use super::compiler::SettingsId;
use super::entry::{Entry, discard_all};
use super::key::{Identity, Key, KeyParts};
use super::lru::Lru;
use super::shared_guard::SharedGuard;

/// Key parts that differ may still hash alike.
type Bucket = SmallVec<[Arc<Entry>; 1]>;

pub(super) struct Table {
    index: Lock<Index>,
    maxsize: Option<usize>,
    hits: AtomicU64,
    misses: AtomicU64,
}

/// An entry is in all of these or in none.
#[derive(Default)]
struct Index {
    /// Most calls pass the very same objects again, which then need not be hashed or compared by value.
    by_addresses: HashTable<Arc<Entry>>,
    by_key: AHashMap<Key, Bucket>,
    by_age: Lru<Entry>,
    /// By the address of each of its guards, and then its own.
    by_guard: BTreeMap<(usize, usize), Arc<Entry>>,
}

/// A call to look for.
#[derive(Clone, Copy)]
pub(super) struct Query<'a, 'py> {
    pub target: Identity,
    /// Whether the caller has just seen the target's guard hold.
    pub is_target_checked: bool,
    pub parts: &'a KeyParts<'py>,
    pub settings: SettingsId,
}

impl Table {
    pub fn new(maxsize: Option<usize>) -> Self {
        Self { index: Lock::default(), maxsize, hits: AtomicU64::new(0), misses: AtomicU64::new(0) }
    }

    pub fn under(&self, py: Python<'_>, key: Key) -> Bucket {
        self.index.with(py, |index| index.by_key.get(&key).cloned().unwrap_or_default())
    }

    /// The result for this call, counted as a hit, if it can be found without a walk.
    #[inline(always)]
    pub fn find<'py>(&self, py: Python<'py>, query: Query<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        // An entry that does not leave the lock saves two atomic instructions.
        let mut identical = None;
        let result = self.index.with(py, |index| {
            let entry = index.identical(query.target, query.parts)?;
            let holds = |shared: &Py<SharedGuard>| shared.get().guard.holds_at_a_glance(py);
            if entry.guards.settings == query.settings
                && (query.is_target_checked || holds(&entry.guards.target))
                && entry.guards.arguments.iter().all(|(_, shared)| holds(shared))
            {
                return Some(self.hit(py, entry));
            }
            identical = Some(entry.clone());
            None
        });
        if result.is_some() { Ok(result) } else { self.find_and_check(py, query, identical) }
    }

    #[inline(never)]
    fn find_and_check<'py>(
        &self,
        py: Python<'py>,
        query: Query<'_, 'py>,
        mut found: Option<Arc<Entry>>,
    ) -> PyResult<Option<Object<'py>>> {
        if found.is_none() {
            enter()?;
            let key = match query.parts.key(query.target) {
                Ok(key) => key,
                // The slow path meets an unhashable part again, and can say which it is.
                Err(error) if error.is_instance_of::<PyTypeError>(py) => return Ok(None),
                Err(error) => return Err(error),
            };
            for entry in self.under(py, key) {
                if entry.fits(query.parts)? {
                    found = Some(entry);
                    break;
                }
            }
        }
        let Some(entry) = found.filter(|entry| entry.guards.settings == query.settings) else {
            return Ok(None);
        };
        for shared in entry.guards.all().skip(query.is_target_checked.into()) {
            if !shared.get().guard.holds(py)? {
                return Ok(None);
            }
        }
        Ok(Some(self.hit(py, &entry)))
    }

    /// Counts a hit, and gives the entry's result.
    #[inline(always)]
    pub fn hit<'py>(&self, py: Python<'py>, entry: &Entry) -> Object<'py> {
        increment(&self.hits);
        entry.age.touch(self.now());
        entry.result.bind(py).clone()
    }

    #[inline]
    fn now(&self) -> u64 {
        self.hits.load(Relaxed) + self.misses.load(Relaxed)
    }

    /// The entries whose key parts equal these, current or not.
    pub fn equal_entries(&self, py: Python<'_>, key: Key, parts: &KeyParts<'_>) -> PyResult<Bucket> {
        // An argument's hash may have changed since its entry was made.
        let identical = self.index.with(py, |index| index.identical(key.target, parts).cloned());
        let mut equal: Bucket = identical.filter(|entry| entry.key != key).into_iter().collect();
        for entry in self.under(py, key) {
            if parts.are_equal_to(&entry.parts)? {
                equal.push(entry);
            }
        }
        Ok(equal)
    }

    pub fn discard_guarded_by(&self, py: Python<'_>, guard: &SharedGuard) {
        let guard = std::ptr::from_ref(guard).addr();
        let entries = self.index.with(py, |index| {
            index.by_guard.range((guard, 0)..=(guard, usize::MAX)).map(|(_, entry)| entry.clone()).collect()
        });
        discard_all(py, entries);
    }

    pub fn discard_unless_made_with(&self, py: Python<'_>, settings: SettingsId) {
        let is_stale = |entry: &&Arc<Entry>| entry.guards.settings != settings;
        discard_all(
            py,
            self.index.with(py, |index| index.by_age.items().filter(is_stale).cloned().collect()),
        );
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
        store.with(py, |entries| entries.insert(Arc::as_ptr(&entry).addr(), entry.clone()));
        let evicted = self.index.with(py, |index| {
            index.insert(&entry, now);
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
        self.index.with(py, std::mem::take).by_age.items().for_each(|entry| entry.discard(py));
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
    #[inline(always)]
    fn identical(&self, target: Identity, parts: &KeyParts<'_>) -> Option<&Arc<Entry>> {
        let is_it = |entry: &Arc<Entry>| entry.key.target == target && parts.are_identical_to(&entry.parts);
        self.by_addresses.find(parts.address_hash(target), is_it)
    }

    fn guard_keys(entry: &Arc<Entry>) -> impl Iterator<Item = (usize, usize)> {
        entry.guards.all().map(|shared| (std::ptr::from_ref(shared.get()).addr(), Arc::as_ptr(entry).addr()))
    }

    fn insert(&mut self, entry: &Arc<Entry>, now: u64) {
        self.by_addresses.insert_unique(entry.address_hash, entry.clone(), |entry| entry.address_hash);
        self.by_key.entry(entry.key).or_default().push(entry.clone());
        self.by_age.insert(entry.clone(), now);
        self.by_guard.extend(Self::guard_keys(entry).map(|key| (key, entry.clone())));
    }

    /// The caller has a reference too, so nothing is freed here.
    fn remove(&mut self, entry: &Arc<Entry>) {
        if let Ok(listed) =
            self.by_addresses.find_entry(entry.address_hash, |other| Arc::ptr_eq(other, entry))
        {
            listed.remove();
        }
        self.by_age.remove(entry);
        Self::guard_keys(entry).for_each(|key| _ = self.by_guard.remove(&key));
        let bucket = self.by_key.get_mut(&entry.key);
        if bucket.is_some_and(|bucket| {
            bucket.retain(|other| !Arc::ptr_eq(other, entry));
            bucket.is_empty()
        }) {
            self.by_key.remove(&entry.key);
        }
    }

    fn take_oldest(&mut self) -> Option<Arc<Entry>> {
        self.by_age.pop_oldest().inspect(|entry| self.remove(entry))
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
