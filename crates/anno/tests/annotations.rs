//! Annotations behave as a map from nodes to values.

use std::collections::BTreeMap;

use livescope_anno::{Annotations, Id, NodeId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn annotations_agree_with_a_map(steps in prop::collection::vec((0..3, 0..12usize, 0..12usize), 0..40)) {
        let (mut annotations, mut model) = (Annotations::new(), BTreeMap::new());
        for (operation, first, second) in steps {
            let (node, other) = (NodeId::from_index(first), NodeId::from_index(second));
            match operation {
                0 => prop_assert_eq!(annotations.set(node, second), model.insert(node, second)),
                1 => prop_assert_eq!(annotations.remove(node), model.remove(&node)),
                _ => {
                    annotations.copy(node, other);
                    model.extend(model.get(&node).map(|&value| (other, value)));
                }
            }
            prop_assert_eq!(annotations.has(other), model.contains_key(&other));
        }
        prop_assert_eq!(annotations.iter().map(|(node, &value)| (node, value)).collect::<BTreeMap<_, _>>(), model);
    }
}
