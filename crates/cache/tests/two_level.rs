//! The two-level cache, against a plain model and case by case.

use std::collections::HashMap;
use std::sync::Arc;

use livescope_cache::TwoLevelCache;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    /// Every key is equal to every other. `None` lets a key die and puts a new one in its place.
    #[test]
    fn it_agrees_with_a_table_of_the_live_keys(steps in vec((0..4usize, 0..3u8, any::<Option<u16>>()), 0..120)) {
        let mut keys = [(); 4].map(|()| Arc::new("same"));
        let mut model: HashMap<usize, HashMap<u8, u16>> = HashMap::new();
        let mut cache = TwoLevelCache::new();
        for (slot, subkey, value) in steps {
            if let Some(value) = value {
                cache.bucket(&keys[slot]).insert(subkey, value);
                model.entry(slot).or_default().insert(subkey, value);
            } else {
                keys[slot] = Arc::new("same");
                model.remove(&slot);
            }
            for (slot, key) in keys.iter().enumerate() {
                let expected = model.get(&slot).and_then(|bucket| bucket.get(&subkey));
                prop_assert_eq!((cache.get(key, &subkey), cache.has(key, &subkey)), (expected, expected.is_some()));
            }
            prop_assert_eq!(cache.len(), model.len());
        }
    }
}

#[test]
fn asking_makes_no_bucket_and_indexing_does() {
    let (key, mut cache) = (Arc::new(0), TwoLevelCache::<_, u8, u8>::new());
    assert!(!cache.has(&key, &1) && cache.is_empty());
    assert!(cache.bucket(&key).is_empty());
    assert_eq!(cache.len(), 1);
}

#[test]
fn the_values_of_dead_keys_do_not_pile_up() {
    let (value, mut cache) = (Arc::new(()), TwoLevelCache::new());
    for key in 0..1000 {
        cache.bucket(&Arc::new(key)).insert((), Arc::clone(&value));
    }
    assert!(Arc::strong_count(&value) < 20);
    cache.sweep();
    assert_eq!(Arc::strong_count(&value), 1);
}
