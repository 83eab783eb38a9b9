//! The two-level cache for keys that Rust owns.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use crate::identity_map::IdentityMap;

const FIRST_SWEEP: usize = 16;

/// Buckets of `subkey -> value` under keys that are held weakly and compared by identity.
///
/// A bucket is invisible once its key has died. Its memory goes at the next [`sweep`](Self::sweep), which
/// also runs whenever the table has doubled.
///
/// ```
/// use std::sync::Arc;
/// use livescope_cache::TwoLevelCache;
///
/// let (function, twin) = (Arc::new("def f(): ..."), Arc::new("def f(): ..."));
/// let mut cache = TwoLevelCache::new();
/// cache.bucket(&function).insert("O2", 42);
/// assert_eq!(cache.get(&function, "O2"), Some(&42));
/// assert!(!cache.has(&twin, "O2"));
/// drop(function);
/// assert!(cache.is_empty());
/// ```
pub struct TwoLevelCache<K: ?Sized, S, V> {
    buckets: IdentityMap<Weak<K>, HashMap<S, V>>,
    sweep_at: usize,
}

impl<K: ?Sized, S: Eq + Hash, V> TwoLevelCache<K, S, V> {
    /// An empty cache.
    pub const fn new() -> Self {
        Self { buckets: IdentityMap::new(), sweep_at: FIRST_SWEEP }
    }

    /// The value for `key` and `subkey`.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Arc<K>, subkey: &Q) -> Option<&V>
    where
        S: Borrow<Q>,
    {
        self.buckets.get(Arc::as_ptr(key).addr())?.get(subkey)
    }

    /// Whether there is a value for `key` and `subkey`. It creates no bucket.
    pub fn has<Q: Eq + Hash + ?Sized>(&self, key: &Arc<K>, subkey: &Q) -> bool
    where
        S: Borrow<Q>,
    {
        self.get(key, subkey).is_some()
    }

    /// The bucket of `key`, made empty if there was none.
    pub fn bucket(&mut self, key: &Arc<K>) -> &mut HashMap<S, V> {
        if self.buckets.len_with_dead() >= self.sweep_at {
            self.sweep();
        }
        // A `Weak` keeps its allocation, so no dead entry has this address.
        self.buckets.get_or_insert_with(Arc::as_ptr(key).addr(), || (Arc::downgrade(key), HashMap::new()))
    }

    /// Drops the buckets of dead keys.
    pub fn sweep(&mut self) {
        drop(self.buckets.take_dead());
        self.sweep_at = FIRST_SWEEP.max(2 * self.buckets.len_with_dead());
    }

    /// How many live keys have a bucket.
    pub fn len(&self) -> usize {
        self.buckets.count_alive()
    }

    /// Whether no live key has a bucket.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: ?Sized, S: Eq + Hash, V> Default for TwoLevelCache<K, S, V> {
    fn default() -> Self {
        Self::new()
    }
}
