//! A persistent set of small numbers: copies share their unchanged parts.
//!
//! A data flow analysis keeps a set for every block. With plain bit sets, its cost would grow with the square
//! of the function's size. Here a set is a tree of fixed height with 64 numbers in each leaf: a copy is free,
//! and a change or a union visits only the parts that differ.

use std::ops::Range;
use std::sync::Arc;

const BRANCHES: usize = 4;

/// A set of the numbers below some limit. Both sets of a union must have the same limit.
#[derive(Clone, Debug)]
pub struct SharedSet {
    root: Node,
    /// How many numbers the root spans: 64 times a power of [`BRANCHES`].
    span: u32,
}

/// A leaf uses `bits`. Any other node uses `children`, and is empty if it has none.
#[derive(Clone, Debug, Default)]
struct Node {
    bits: u64,
    children: Option<Arc<[Node; BRANCHES]>>,
}

impl SharedSet {
    /// An empty set with room for the numbers below `limit`.
    #[inline]
    pub fn new(limit: u32) -> Self {
        let mut span = 64;
        while span < limit {
            span *= BRANCHES as u32;
        }
        Self { root: Node::default(), span }
    }

    /// Whether `number` is in the set.
    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        let (mut node, mut span) = (&self.root, self.span);
        while span > 64 {
            span /= BRANCHES as u32;
            let Some(children) = &node.children else { return false };
            node = &children[(number >> span.trailing_zeros()) as usize % BRANCHES];
        }
        node.bits >> (number % 64) & 1 == 1
    }

    /// Adds `number`.
    #[inline]
    pub fn insert(&mut self, number: u32) {
        if self.span > 64 && self.contains(number) {
            return;
        }
        let (mut node, mut span) = (&mut self.root, self.span);
        while span > 64 {
            span /= BRANCHES as u32;
            let children = Arc::make_mut(node.children.get_or_insert_default());
            node = &mut children[(number >> span.trailing_zeros()) as usize % BRANCHES];
        }
        node.bits |= 1 << (number % 64);
    }

    /// Takes out all of `numbers`.
    pub fn remove_range(&mut self, numbers: Range<u32>) {
        if self.has_any(numbers.clone()) {
            self.root.remove(0..self.span, &numbers);
        }
    }

    /// Whether any of `numbers` is in the set.
    pub fn has_any(&self, numbers: Range<u32>) -> bool {
        self.root.any_word(0..self.span, &numbers, &mut |_, bits| bits != 0)
    }

    /// Calls `visit` with each of `numbers` that is in the set, in order.
    pub fn for_each_in(&self, numbers: Range<u32>, mut visit: impl FnMut(u32)) {
        self.root.any_word(0..self.span, &numbers, &mut |first, mut bits| {
            while bits != 0 {
                visit(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
            false
        });
    }

    /// Adds all of `other`, and returns whether that added anything.
    #[inline]
    pub fn union_with(&mut self, other: &Self) -> bool {
        let mut grew = false;
        if self.span == 64 {
            let old = self.root.bits;
            self.root.bits |= other.root.bits;
            return self.root.bits != old;
        }
        self.root = self.root.union(&other.root, &mut grew);
        grew
    }
}

impl Node {
    fn union(&self, other: &Self, grew: &mut bool) -> Self {
        *grew |= other.bits & !self.bits != 0;
        let children = match (&self.children, &other.children) {
            (Some(ours), Some(theirs)) if !Arc::ptr_eq(ours, theirs) => {
                let merged: [Self; BRANCHES] = std::array::from_fn(|at| ours[at].union(&theirs[at], grew));
                let is_merged =
                    |side: &&Arc<[Self; BRANCHES]>| side.iter().zip(&merged).all(|(a, b)| a.is(b));
                Some([theirs, ours].into_iter().find(is_merged).cloned().unwrap_or_else(|| Arc::new(merged)))
            }
            (None, theirs) => {
                *grew |= theirs.is_some();
                theirs.clone()
            }
            (ours, _) => ours.clone(),
        };
        Self { bits: self.bits | other.bits, children }
    }

    /// Whether the two are equal leaves, or share the same children by pointer.
    fn is(&self, other: &Self) -> bool {
        self.bits == other.bits
            && self.children.as_ref().map(Arc::as_ptr) == other.children.as_ref().map(Arc::as_ptr)
    }

    /// `spanned` is the range of numbers that this node covers.
    fn remove(&mut self, spanned: Range<u32>, numbers: &Range<u32>) {
        match &mut self.children {
            _ if !overlap(&spanned, numbers) => {}
            Some(children) if numbers.start > spanned.start || numbers.end < spanned.end => {
                let children = Arc::make_mut(children);
                children.iter_mut().zip(parts(spanned)).for_each(|(child, part)| child.remove(part, numbers));
                if children.iter().all(|child| child.is(&Self::default())) {
                    self.children = None;
                }
            }
            Some(_) => self.children = None,
            None => self.bits &= !mask(spanned.start, numbers),
        }
    }

    /// Gives `test` each leaf's first number and its bits among `numbers`, until that returns true.
    fn any_word(
        &self,
        spanned: Range<u32>,
        numbers: &Range<u32>,
        test: &mut impl FnMut(u32, u64) -> bool,
    ) -> bool {
        match &self.children {
            _ if !overlap(&spanned, numbers) => false,
            Some(children) => {
                children.iter().zip(parts(spanned)).any(|(child, part)| child.any_word(part, numbers, test))
            }
            None => test(spanned.start, self.bits & mask(spanned.start, numbers)),
        }
    }
}

fn overlap(one: &Range<u32>, other: &Range<u32>) -> bool {
    one.start < other.end && other.start < one.end
}

fn parts(spanned: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let span = (spanned.end - spanned.start) / BRANCHES as u32;
    (0..BRANCHES as u32).map(move |index| spanned.start + index * span..spanned.start + (index + 1) * span)
}

/// The bits that stand for `numbers` in the leaf that starts at `first`.
fn mask(first: u32, numbers: &Range<u32>) -> u64 {
    let from = |number: u32| u64::MAX.checked_shl(number.saturating_sub(first)).unwrap_or(0);
    from(numbers.start) & !from(numbers.end)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::SharedSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        /// Each step joins two earlier sets, removes a range and adds a number. The two must stay as they were.
        #[test]
        fn agrees_with_a_plain_set(
            limit in prop::sample::select(vec![64_u32, 200, 3000]),
            steps in prop::collection::vec((0..99_usize, 0..99_usize, 0..3000_u32, 0..400_u32, 0..3000_u32), 1..60),
        ) {
            let mut sets = vec![(SharedSet::new(limit), BTreeSet::new())];
            for &(one, other, start, length, number) in &steps {
                let ((mut set, before), other) = (sets[one % sets.len()].clone(), &sets[other % sets.len()]);
                let mut model = &before | &other.1;
                prop_assert_eq!(set.union_with(&other.0), model != before);
                let removed = start % limit..start % limit + length;
                prop_assert_eq!(set.has_any(removed.clone()), model.range(removed.clone()).next().is_some());
                set.remove_range(removed.clone());
                model.retain(|member| !removed.contains(member));
                set.insert(number % limit);
                model.insert(number % limit);
                sets.push((set, model));
            }
            for (set, model) in &sets {
                let mut listed = Vec::new();
                set.for_each_in(0..limit, |number| listed.push(number));
                prop_assert!(listed.iter().eq(model));
                prop_assert!((0..limit).filter(|&number| set.contains(number)).eq(listed));
            }
        }
    }
}
