//! Lists with millions of items: growing them without a peak of memory, and sorting them without a long pause.

use std::ops::{Index, IndexMut};

const PAGE: usize = 1 << 12;

/// A list that grows a page at a time. A `Vec` that doubles holds its items twice meanwhile.
pub struct Paged<T> {
    pages: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T> Paged<T> {
    /// How many items it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends an item.
    pub fn push(&mut self, item: T) {
        if self.len == self.pages.len() * PAGE {
            // Most lists stay small, so the first page grows as any `Vec` does.
            self.pages.push(Vec::with_capacity(if self.len == 0 { 64 } else { PAGE }));
        }
        self.pages[self.len / PAGE].push(item);
        self.len += 1;
    }

    /// The item at this index, if there is one.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.pages.get(index / PAGE)?.get(index % PAGE)
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE][index % PAGE]
    }
}

impl<T> IndexMut<usize> for Paged<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE][index % PAGE]
    }
}

/// The most items that are sorted between two calls of `check`.
const MAX_AT_ONCE: usize = 1 << 15;

/// As `sort_unstable_by_key`, in steps. `check` is called between them, and its error ends the work.
pub fn sort_by_key<T, Key: Ord, E>(
    items: &mut [T],
    key: impl Fn(&T) -> Key,
    check: impl Fn() -> Result<(), E>,
) -> Result<(), E> {
    let mut waiting: smallvec::SmallVec<[&mut [T]; 1]> = [items].into();
    while let Some(items) = waiting.pop() {
        if items.len() <= MAX_AT_ONCE {
            items.sort_unstable_by_key(&key);
        } else {
            let (lower, _, higher) = items.select_nth_unstable_by_key(items.len() / 2, &key);
            waiting.extend([lower, higher]);
        }
        check()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_hold_what_a_vec_would() {
        let mut list = Paged::default();
        (0..3 * PAGE + 1).for_each(|number| list.push(number));
        list[PAGE] += 1;
        assert_eq!([list[PAGE - 1], list[PAGE], list[3 * PAGE]], [PAGE - 1, PAGE + 1, 3 * PAGE]);
        assert_eq!((list.len(), list.get(3 * PAGE + 1)), (3 * PAGE + 1, None));
    }

    #[test]
    fn a_long_list_is_sorted_and_can_be_interrupted() {
        let mut items: Vec<u32> = (0..100_000u32).map(|number| number.wrapping_mul(2_654_435_761)).collect();
        assert_eq!(sort_by_key(&mut items, |&item| item, || Err("interrupted")), Err("interrupted"));
        assert!(!items.is_sorted());
        assert_eq!(sort_by_key(&mut items, |&item| item, || Ok::<_, ()>(())), Ok(()));
        assert!(items.is_sorted());
    }
}
