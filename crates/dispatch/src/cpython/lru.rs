//! Finding the least recently used item, where using one costs a single store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// When an item was last used, and the time under which it is filed.
#[derive(Default)]
pub(super) struct Age {
    used: AtomicU64,
    filed: AtomicU64,
}

impl Age {
    /// The item is filed again only when it comes up for eviction.
    #[inline]
    pub fn touch(&self, now: u64) {
        self.used.store(now, Relaxed);
    }
}

pub(super) struct Lru<Item>(BTreeMap<(u64, usize), Arc<Item>>);

impl<Item> Default for Lru<Item> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Item: AsRef<Age>> Lru<Item> {
    fn lru_key(item: &Arc<Item>) -> (u64, usize) {
        ((**item).as_ref().filed.load(Relaxed), Arc::as_ptr(item).addr())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.0.values()
    }

    pub fn insert(&mut self, item: Arc<Item>, now: u64) {
        let age = (*item).as_ref();
        age.touch(now);
        age.filed.store(now, Relaxed);
        self.0.insert(Self::lru_key(&item), item);
    }

    pub fn remove(&mut self, item: &Arc<Item>) {
        self.0.remove(&Self::lru_key(item));
    }

    pub fn pop_oldest(&mut self) -> Option<Arc<Item>> {
        loop {
            let ((filed, _), item) = self.0.pop_first()?;
            match (*item).as_ref().used.load(Relaxed) {
                used if used == filed => return Some(item),
                used => self.insert(item, used),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Item(char, Age);

    impl AsRef<Age> for Item {
        fn as_ref(&self) -> &Age {
            &self.1
        }
    }

    #[test]
    fn items_leave_in_the_order_of_their_last_use() {
        let (mut lru, items) =
            (Lru::default(), ['a', 'b', 'c', 'd'].map(|name| Arc::new(Item(name, Age::default()))));
        (0..).zip(&items).for_each(|(now, item)| lru.insert(item.clone(), now));
        items[0].1.touch(4);
        items[2].1.touch(5);
        assert_eq!(lru.pop_oldest().map(|item| item.0), Some('b'));
        // By now it has been filed again.
        lru.remove(&items[0]);
        assert_eq!(std::iter::from_fn(|| lru.pop_oldest()).map(|item| item.0).collect::<String>(), "dc");
    }
}
