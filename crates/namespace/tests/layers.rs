//! Layered look-up, against a plain model and case by case.

use std::collections::HashMap;

use livescope_namespace::{Cells, Evaluate, Layer, Members, NameError, Namespace};
use proptest::collection::{hash_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn layers_agree_with_one_merged_table(
        layers in vec(hash_map(0..8u8, any::<Option<u16>>(), 0..6), 0..6),
        split in 0..6usize,
    ) {
        let merged: HashMap<u8, Option<u16>> = layers.iter().rev().flatten().map(|(k, v)| (*k, *v)).collect();
        let flat = Namespace::new("flat", layers.iter().cloned().map(Cells));
        let (upper, lower) = flat.layers.split_at(split.min(layers.len()));
        let nested = Namespace::new("nested", [upper, lower].map(|part| Namespace::new("part", part.to_vec())));
        for name in 0..9 {
            let expected = merged.get(&name).map_or(Err(NameError::Undefined), |cell| cell.ok_or(NameError::Unbound));
            prop_assert_eq!(&flat.look_up(&name), &expected);
            prop_assert_eq!(&nested.look_up(&name), &expected);
            prop_assert_eq!(nested.has(&name), Ok(merged.contains_key(&name)));
        }
    }
}

#[test]
fn a_closure_has_its_empty_cells_but_no_value_for_them() {
    let closure = Namespace::closure("app", "step", HashMap::from([("rate", Some(2)), ("late", None)]));
    assert_eq!(closure.to_string(), "Namespace:app..<step>");
    assert_eq!(closure.look_up("rate"), Ok(2));
    assert_eq!((closure.has("late"), closure.look_up("late")), (Ok(true), Err(NameError::Unbound)));
    assert_eq!((closure.has("other"), closure.look_up("other")), (Ok(false), Err(NameError::Undefined)));
}

#[test]
fn self_and_namespace_hide_members_of_those_names() {
    let attributes = HashMap::from([("self", 0), ("width", 3)]);
    let members = Namespace::members("app", "Net", 42, Members { object: 1, namespace: 2, attributes });
    assert_eq!(members.name, "app..<Net::42>");
    assert_eq!(["self", "namespace", "width"].map(|name| members.look_up(name)), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(
        ["namespace", "width", "other"].map(|name| members.has(name)),
        [Ok(true), Ok(true), Ok(false)]
    );
    assert_eq!(members.look_up("other"), Err(NameError::Undefined));
}

#[test]
fn a_layer_that_fails_ends_the_search() {
    struct Only(Result<u8, &'static str>);
    impl Layer<str> for Only {
        type Value = u8;
        type Error = &'static str;
        fn has(&self, _: &str) -> Result<bool, Self::Error> {
            self.0.map(|_| true)
        }
        fn look_up(&self, _: &str) -> Result<u8, NameError<Self::Error>> {
            Ok(self.0?)
        }
    }
    let broken_first = [Only(Err("closed")), Only(Ok(1))];
    assert_eq!(
        (broken_first.has("a"), broken_first.look_up("a")),
        (Err("closed"), Err(NameError::Failed("closed")))
    );
    assert_eq!([Only(Ok(1)), Only(Err("closed"))].look_up("a"), Ok(1));
}

#[test]
fn an_unknown_mode_lists_the_known_ones() {
    let error = "ALL".parse::<Evaluate>().unwrap_err();
    assert_eq!(error.to_string(), r#"evaluate must be "none", "getattr" or "all", not "ALL""#);
}
