//! A table keyed by the address of something that it does not keep alive.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;
use std::sync::Weak;

/// A weak reference to a key.
pub(crate) trait WeakKey {
    fn is_alive(&self) -> bool;
}

impl<K: ?Sized> WeakKey for Weak<K> {
    fn is_alive(&self) -> bool {
        self.strong_count() > 0
    }
}

/// Addresses are reused, so an entry is valid only while its weak reference is alive.
///
/// No method drops an entry. Each returns what it removes, so that the caller can drop it after releasing its lock.
pub(crate) struct IdentityMap<W, V> {
    entries: HashMap<usize, (W, V), BuildHasherDefault<ahash::AHasher>>,
}

impl<W: WeakKey, V> IdentityMap<W, V> {
    pub(crate) const fn new() -> Self {
        Self { entries: HashMap::with_hasher(BuildHasherDefault::new()) }
    }

    #[inline]
    pub(crate) fn get(&self, address: usize) -> Option<&V> {
        self.entries.get(&address).filter(|(key, _)| key.is_alive()).map(|(_, value)| value)
    }

    /// The entry at `address`, made if there is none. The key must keep its address from being reused.
    pub(crate) fn get_or_insert_with(&mut self, address: usize, make: impl FnOnce() -> (W, V)) -> &mut V {
        &mut self.entries.entry(address).or_insert_with(make).1
    }

    #[cfg(feature = "python")]
    pub(crate) fn insert(&mut self, address: usize, key: W, value: V) -> Option<(W, V)> {
        self.entries.insert(address, (key, value))
    }

    #[cfg(feature = "python")]
    pub(crate) fn remove_if_dead(&mut self, address: usize) -> Option<(W, V)> {
        if self.get(address).is_some() { None } else { self.entries.remove(&address) }
    }

    pub(crate) fn take_dead(&mut self) -> Vec<(W, V)> {
        self.entries.extract_if(|_, (key, _)| !key.is_alive()).map(|(_, entry)| entry).collect()
    }

    /// Every value held, those of dead keys included.
    #[cfg(feature = "python")]
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values().map(|(_, value)| value)
    }

    /// How many entries are held, those of dead keys included.
    pub(crate) fn len_with_dead(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn count_alive(&self) -> usize {
        self.entries.values().filter(|(key, _)| key.is_alive()).count()
    }
}
