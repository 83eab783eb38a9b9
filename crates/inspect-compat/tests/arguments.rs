//! Argument specs, partials and binding, with no interpreter.

use livescope_inspect_compat::{ArgSpec, ArgSpecError, Partial, Signature};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn spec(args: &str, defaults: &[u8]) -> ArgSpec<char, u8> {
    ArgSpec { args: args.chars().collect(), varargs: None, keywords: None, defaults: defaults.to_vec() }
}

fn partial(args: &[Option<u8>], keywords: &[(char, u8)]) -> Partial<char, u8> {
    Partial { args: args.to_vec(), keywords: keywords.to_vec() }
}

fn any_partial() -> impl Strategy<Value = Partial<char, u8>> {
    (vec(any::<Option<u8>>(), 0..4), btree_map(proptest::char::range('a', 'd'), any::<u8>(), 0..3))
        .prop_map(|(args, keywords)| Partial { args, keywords: keywords.into_iter().collect() })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nested_partials_flatten_in_either_order(a in any_partial(), b in any_partial(), c in any_partial()) {
        prop_assert_eq!(a.clone().apply(b.clone()).apply(c.clone()), a.apply(b.apply(c)));
    }
}

#[test]
fn a_partial_takes_the_default_with_the_parameter() {
    assert_eq!(spec("ab", &[1, 2]).after(partial(&[Some(0)], &[])), Ok(spec("b", &[2])));
    assert_eq!(spec("ab", &[1, 2]).after(partial(&[Some(0); 3], &[])), Ok(spec("", &[])));
    assert_eq!(spec("abc", &[1, 2, 3]).after(partial(&[None, Some(0)], &[])), Ok(spec("ac", &[3])));
}

#[test]
fn a_partial_that_four_fields_cannot_express_is_refused() {
    assert_eq!(
        spec("mn", &[]).after(partial(&[], &[('m', 1)])),
        Err(ArgSpecError::RequiredAfterDefault('n'))
    );
    assert_eq!(spec("m", &[]).after(partial(&[], &[('z', 1)])), Err(ArgSpecError::UnknownKeyword('z')));
    let open = ArgSpec { keywords: Some('k'), ..spec("m", &[]) };
    assert_eq!(open.clone().after(partial(&[], &[('z', 1)])), Ok(open));
}

#[test]
fn lenient_binding_skips_what_keywords_filled() {
    assert_eq!(spec("abc", &[9]).bind_leniently([1], vec![('a', 0)]), [('a', 0), ('b', 1), ('c', 9)]);
    assert_eq!(spec("a", &[]).bind_leniently([1, 2], vec![('z', 0)]), [('z', 0), ('a', 1)]);
    assert_eq!(spec("ab", &[]).bind_leniently([], vec![]), []);
}

#[test]
fn a_call_that_does_not_fit_is_refused_in_cpythons_words() {
    // def f(a, /, b, c=0, *, d): ...
    let f = Signature {
        positional: &['a', 'b', 'c'],
        positional_only: 1,
        keyword_only: &['d'],
        ..Signature::EMPTY
    };
    let refusal = |count, keywords: &'static [char]| {
        let keywords = keywords.iter().map(|name| (name, 0));
        f.bind(0..count, keywords, |index| (index == 2).then_some(0)).unwrap_err().to_string()
    };
    assert_eq!(refusal(0, &[]), "missing 2 required positional arguments: 'a' and 'b'");
    assert_eq!(refusal(4, &[]), "takes from 2 to 3 positional arguments but 4 were given");
    assert_eq!(refusal(2, &['b']), "got multiple values for argument 'b'");
    assert_eq!(refusal(2, &['z']), "got an unexpected keyword argument 'z'");
    assert_eq!(refusal(0, &['a']), "got some positional-only arguments passed as keyword arguments: 'a'");
}
