//! A set of small numbers whose copies share what they have in common.

use std::rc::Rc;

const BRANCHES: usize = 4;

/// With plain bit sets, one for each block, a function's cost would grow with the square of its size.
#[derive(Clone, Default)]
pub(crate) struct MarkSet {
    bits: u64,
    branches: Option<Rc<[MarkSet; BRANCHES]>>,
}

impl MarkSet {
    pub fn contains(&self, mark: u32) -> bool {
        let (mut set, mut word) = (self, mark as usize / 64);
        while let Some(below) = word.checked_sub(1) {
            let Some(branches) = &set.branches else { return false };
            (set, word) = (&branches[below % BRANCHES], below / BRANCHES);
        }
        set.bits >> (mark % 64) & 1 == 1
    }

    pub fn insert(&mut self, mark: u32) {
        if self.contains(mark) {
            return;
        }
        let (mut set, mut word) = (self, mark as usize / 64);
        while let Some(below) = word.checked_sub(1) {
            let branches = Rc::make_mut(set.branches.get_or_insert_default());
            (set, word) = (&mut branches[below % BRANCHES], below / BRANCHES);
        }
        set.bits |= 1 << (mark % 64);
    }

    pub fn union(&self, other: &Self) -> Self {
        let branches = match (&self.branches, &other.branches) {
            (Some(ours), Some(theirs)) if !Rc::ptr_eq(ours, theirs) => {
                let merged: [Self; BRANCHES] = std::array::from_fn(|index| ours[index].union(&theirs[index]));
                let is_merged = |side: &&Rc<[Self; BRANCHES]>| side.iter().zip(&merged).all(|(a, b)| a.is(b));
                Some([theirs, ours].into_iter().find(is_merged).cloned().unwrap_or_else(|| Rc::new(merged)))
            }
            (None, only) | (only, _) => only.clone(),
        };
        Self { bits: self.bits | other.bits, branches }
    }

    fn is(&self, other: &Self) -> bool {
        self.bits == other.bits
            && self.branches.as_ref().map(Rc::as_ptr) == other.branches.as_ref().map(Rc::as_ptr)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::MarkSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        /// Each step joins two earlier sets and adds a mark, which must leave those two as they were.
        #[test]
        fn agrees_with_a_plain_set(steps in prop::collection::vec((0..99_usize, 0..99_usize, 0..3000_u32), 1..60)) {
            let mut sets = vec![(MarkSet::default(), BTreeSet::new())];
            for &(one, other, mark) in &steps {
                let (one, other) = (&sets[one % sets.len()], &sets[other % sets.len()]);
                let (mut set, mut model) = (one.0.union(&other.0), &one.1 | &other.1);
                set.insert(mark);
                model.insert(mark);
                sets.push((set, model));
            }
            for (set, model) in &sets {
                prop_assert_eq!(&(0..3000).filter(|&mark| set.contains(mark)).collect::<BTreeSet<_>>(), model);
            }
        }
    }
}
