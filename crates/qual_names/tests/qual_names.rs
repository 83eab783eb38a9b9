//! Examples and laws of qualified names.

use std::collections::BTreeSet;

use livescope_anno::Id;
use livescope_qual_names::{Name, NameId, Names, ParseError, Part, QualName};
use livescope_syntax::{Constant, parse_expression};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn name(text: &str) -> QualName {
    text.parse().unwrap()
}

fn texts(names: BTreeSet<QualName>) -> Vec<String> {
    names.iter().map(QualName::to_string).collect()
}

#[test]
fn a_composite_name_knows_its_pieces() {
    let whole = name("a.b[c.d]");
    assert_eq!(whole, QualName::symbol("a").attribute("b").item(QualName::symbol("c").attribute("d")));
    assert_eq!(
        (whole.parent(), whole.last_key(), whole.last_attribute()),
        (Some(name("a.b")), Some(name("c.d")), None)
    );
    assert_eq!(texts(whole.owner_set()), ["a", "a.b"]);
    assert_eq!(texts(whole.support_set()), ["a", "c"]);
    assert_eq!((whole.ssf().as_str(), name("a[0]").ssf().as_str()), ("a_b_sub_c_d", "a_sub_0"));
    assert_eq!(name("a").parent(), None);
}

#[test]
fn literals_print_as_python_does() {
    for (written, printed) in [
        ("0x10", "16"),
        ("- 1", "-1"),
        ("1.", "1.0"),
        ("-0.0", "-0.0"),
        ("1e16", "1e+16"),
        ("1e15", "1000000000000000.0"),
        ("0.00001", "1e-05"),
        ("2.5j", "2.5j"),
        ("\"k\"", "'k'"),
        (r"'it\'s'", "\"it's\""),
        (r"'\xe9\xa0\u200b\n'", r"'é\xa0\u200b\n'"),
        (r"b'\x41\xff'", r"b'A\xff'"),
        ("None", "None"),
    ] {
        assert_eq!(name(&format!("a[{written}]")).to_string(), format!("a[{printed}]"));
    }
}

#[test]
fn equal_numbers_of_different_types_are_different_keys() {
    assert_eq!(BTreeSet::from(["a[1]", "a[1.0]", "a[True]", "a[-1]", "a['1']"].map(name)).len(), 5);
}

#[test]
fn other_expressions_have_no_name() {
    for text in ["f().a", "a[1:2]", "a[1, 2]", "a[i + 1]", "a[-i]", "a[--1]", "a[-True]", "'s'.join", "1"] {
        assert_eq!(text.parse::<QualName>(), Err(ParseError::NotAName), "{text}");
    }
    assert!(matches!("a b".parse::<QualName>(), Err(ParseError::Syntax(_))));
}

#[test]
fn parts_must_be_balanced() {
    let symbol = || Part::Symbol("a".into());
    for parts in
        [vec![], vec![symbol(), symbol()], vec![symbol(), Part::Close], vec![symbol(), Part::Open, symbol()]]
    {
        assert_eq!(QualName::from_parts(parts), None);
    }
}

fn names() -> impl Strategy<Value = QualName> {
    let identifier = || prop::sample::select(vec!["a", "b", "_c", "été", "match"]);
    let literal = prop_oneof![
        any::<i64>().prop_map(Constant::from),
        any::<f64>().prop_filter("no literal spells it", |value| value.is_finite()).prop_map(Constant::from),
        any::<bool>().prop_map(Constant::Bool),
        // Only the interpreter's parser can tell this character from an escaped surrogate.
        any::<String>().prop_map(|text| Constant::from(text.replace('\u{fffd}', "").as_str())),
        any::<Vec<u8>>().prop_map(|bytes| Constant::Bytes(bytes.into())),
        Just(Constant::None),
    ];
    identifier().prop_map(QualName::symbol).prop_recursive(5, 16, 2, move |inner| {
        prop_oneof![
            (inner.clone(), identifier()).prop_map(|(base, name)| base.attribute(name)),
            (inner.clone(), inner.clone()).prop_map(|(base, key)| base.item(key)),
            (inner, literal.clone()).prop_map(|(base, key)| base.item(QualName::literal(key))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_name_survives_print_and_parse(name in names()) {
        prop_assert_eq!(name.to_string().parse(), Ok(name.clone()));
        prop_assert_eq!(QualName::from_parts(name.parts().to_vec()), Some(name));
    }

    #[test]
    fn the_owners_are_the_parent_and_its_owners(name in names()) {
        let expected = name.parent().into_iter().flat_map(|parent| parent.owner_set().into_iter().chain([parent]));
        prop_assert_eq!(name.owner_set(), expected.collect());
        prop_assert!(name.owner_set().iter().all(|owner| name.starts_with(owner) && *owner < name));
    }

    #[test]
    fn the_support_is_that_of_the_parent_and_the_key(name in names()) {
        let pieces = name.parent().into_iter().chain(name.last_key());
        let expected = pieces.flat_map(|piece| piece.support_set()).chain(name.is_symbol().then(|| name.clone()));
        prop_assert_eq!(name.support_set(), expected.collect());
    }

    #[test]
    fn the_simple_symbol_form_is_an_identifier(name in names()) {
        prop_assert_eq!(name.ssf().parse(), Ok(QualName::symbol(&name.ssf())));
    }

    #[test]
    fn a_tree_interns_each_name_once_after_its_parts(first in names(), second in names()) {
        let tree = parse_expression(&format!("{first}, {second}, {first}")).unwrap();
        let names = Names::of(&tree);
        let found: Vec<_> = tree.children(tree.root()).map(|node| names.at(node)).collect();
        prop_assert_eq!(found, [&first, &second, &first].map(|name| names.find(name, tree.symbols())));
        for id in (0..names.len()).map(NameId::from_index) {
            prop_assert_eq!(names.find(&names.qual_name(id, tree.symbols()), tree.symbols()), Some(id));
            match names[id] {
                Name::Attribute { base, .. } => prop_assert!(base < id),
                Name::Item { base, key } => prop_assert!(base < id && key < id),
                _ => {}
            }
        }
    }
}
