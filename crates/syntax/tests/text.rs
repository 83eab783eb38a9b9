//! Cutting definitions out of text.

use livescope_syntax::text::{SourceText, literal_defaults, nesting_bound};
use livescope_syntax::{Tree, parse_module};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Checks that the block which starts at `«` ends at `»`.
#[track_caller]
fn check_block(marked: &str) {
    let (before, rest) = marked.split_once('«').unwrap();
    let file = SourceText::new(marked.replace(['«', '»'], ""));
    let block = file.block_at(file.position(before.len()).0).expect("a block");
    assert_eq!(file.cut_block(&block).text(), rest.split_once('»').unwrap().0);
}

#[track_caller]
fn check_lambdas(text: &str, expected: &[&str]) {
    let file = SourceText::new(text.into());
    let found: Vec<_> = file.lambdas_at(1).iter().map(|lambda| &text[lambda.range()]).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_block_ends_at_its_last_statement() {
    check_block("«def f():\n    return 1\n»\n\nx = 2\n");
    check_block("«def f(): return 1\n»def g(): pass\n");
    check_block("«async  def f():\n    pass»");
    check_block("class K:\n«\tdef f(self):\n\t\tpass\n»\tx = 1\n");
    check_block("«\x0cclass K:\n    x = 1\n\x0c\n    y = 2\n»\x0cz = 3\n");
    check_block("«def\\\n  größe(a,\nb):\n  pass\n»x\n");
}

#[test]
fn comments_belong_to_a_block_only_inside_or_under_it() {
    check_block("«def f():\n    a\n# b's (\n    c\n    # d\n»# e\nx\n");
    check_block("«def f(): pass\n»    # not a body\nx\n");
}

#[test]
fn strings_brackets_and_backslashes_cross_the_margin() {
    check_block("«def f():\n    '''\ndef g():\n\\''''\n»x\n");
    check_block("«def f():\n    a = 'b\\\nc' + \\\nd\n»x\n");
    check_block("«def f():\n    a = [ # ]\n1, ')',\n]\n»x\n");
    check_block("«def f():\n    r'\\'' '#', (\n1)\n»x\n");
    check_block("«def f():\n    f'{d['(']:{\nw}} {{'\n»x\n");
    check_block("«def f():\n    t\"{a # \"\n}\"\n»x\n");
}

#[test]
fn decorators_are_part_of_a_block() {
    check_block("x\n«@a(\n1)\n# why\n\n@b\ndef f():\n    pass\n»@c\ndef g(): pass\n");
    let file = SourceText::new("@(\n  a\n)\ndef f(): pass\n".into());
    assert_eq!(file.block_at(2).unwrap().range().start, 0);
}

#[test]
fn other_lines_are_no_block() {
    let file = SourceText::new("define = 1\nasync with a: pass\n".into());
    assert!([0, 1, 2, 3, 4, u32::MAX].iter().all(|&line| file.block_at(line).is_none()));
}

#[test]
fn lines_end_as_python_ends_them() {
    let file = SourceText::new("a\r\nb\rc\x0c\u{2028}d\n".into());
    assert_eq!(file.as_str(), "a\nb\nc\x0c\u{2028}d\n");
    assert_eq!((file.position(9), file.offset(3, 5), file.offset(1, 2)), ((3, 5), Some(9), None));
}

#[test]
fn lambdas_end_with_their_expression() {
    check_lambdas("a, b = lambda x, y: x, lambda: (1, 2)  # c", &["lambda x, y: x", "lambda: (1, 2)"]);
    check_lambdas(
        "lambda a=lambda: 1: lambda: a",
        &["lambda a=lambda: 1: lambda: a", "lambda: 1", "lambda: a"],
    );
    check_lambdas("{lambda: 1: lambda: x[1:2] for x in y}", &["lambda: 1", "lambda: x[1:2]"]);
    check_lambdas("f(k=lambda: a\n  + b if c else d\n)", &["lambda: a\n  + b if c else d"]);
    check_lambdas("f'lambda: {(lambda: 1)():>3}' 'lambda: 2'", &["lambda: 1"]);
    check_lambdas("[lambda: 1for x in y]; lambda: a == b; c", &["lambda: 1", "lambda: a == b"]);
}

#[test]
fn classes_know_their_qualified_names() {
    let text = "class K: pass\ndef f():\n  '''\nclass K:\n'''\n  class A:\n    if x:\n      class K: pass\n";
    let file = SourceText::new(text.into());
    let names: Vec<_> = file.classes(|name| name == "K").map(|class| class.qualified_name).collect();
    assert_eq!(names, ["K", "f.<locals>.A.K"]);
}

#[test]
fn only_whole_literals_count_as_defaults() {
    let header = "def f[T: (a, b)](a=1, /, b: X[c, 2] = 'x', c=1 + 2, d=g(e=3), *, h=True, i=f'{a}') -> 4:";
    assert_eq!(literal_defaults(header), [("a", "1"), ("b", "'x'"), ("h", "True")]);
    assert_eq!(literal_defaults("lambda a, b=-2.5: g(c=1)"), [("b", "-2.5")]);
    assert_eq!(literal_defaults("def f(a=lambda b, c=1, d=2: 3):"), []);
}

#[test]
fn the_nesting_bound_grows_with_depth_and_not_with_length() {
    assert!(nesting_bound(&"x = [1, 2, f(3)]\n".repeat(5000)) < 30);
    assert!(nesting_bound(&format!("[{}]", "a + b, ".repeat(5000))) < 30);
    for link in ["a + ", "-", "not ", "lambda a, b: ", "a if b else ", "a.", "("] {
        assert!(nesting_bound(&format!("{}a", link.repeat(5000))) >= 5000, "{link}");
    }
    assert!(nesting_bound(&format!("if a: b\n{}", "elif a: b\n".repeat(5000))) >= 5000);
}

fn depth(tree: &Tree) -> usize {
    let (mut deepest, mut pending) = (0, vec![(tree.root(), 0)]);
    while let Some((node, depth)) = pending.pop() {
        deepest = deepest.max(depth);
        pending.extend(tree.children(node).map(|child| (child, depth + 1)));
    }
    deepest
}

fn expression() -> impl Strategy<Value = String> {
    const FORMS: &[&str] = &[
        "$ + $",
        "-$",
        "f($, k=$)",
        "($).b[$:]",
        "[$ for a, b in ($)]",
        "(lambda a, b=($): $)",
        "{$: $}",
        "($ if ($) else $)",
        "(\n$ # ')\n)",
        "'''\ndef g(): (''' * $",
    ];
    Just("a".to_owned()).prop_recursive(6, 40, 2, |inner| {
        (prop::sample::select(FORMS), inner.clone(), inner).prop_map(|(form, first, rest)| {
            form.replacen('$', "\0", 1).replace('$', &rest).replace('\0', &first)
        })
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn generated_definitions_are_cut_whole(body in expression()) {
        let text = format!("def f():\n    return {body}\n");
        check_block(&format!("«{text}»x = 1\n"));
        prop_assert!(depth(&parse_module(&text).unwrap()) <= nesting_bound(&text));
        let lambda = format!("lambda: {body}");
        let file = SourceText::new(format!("g({lambda}, 1)"));
        prop_assert_eq!(&file.as_str()[file.lambdas_at(1)[0].range()], lambda);
    }

    #[test]
    fn a_cut_of_any_text_is_part_of_it(text in r#"(def |class |lambda|f'|"""|[\]\[(){}'"\\#@:=,\n\r\t aé]){0,40}"#) {
        let file = SourceText::new(text);
        for line in 0..10 {
            let block = file.block_at(line).map(|block| file.cut_block(&block));
            for cut in file.lambdas_at(line).iter().map(|lambda| file.cut_lambda(lambda)).chain(block) {
                let start = file.offset(cut.start().0, cut.start().1).unwrap();
                prop_assert!(!cut.text().is_empty() && file.as_str()[start..].starts_with(cut.text()));
            }
        }
    }
}
