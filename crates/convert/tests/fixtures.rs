//! Each `NAME.py` in `fixtures` converts to `NAME.converted.py`: the direct form, then the pieces.
//!
//! To write that file again, run `livescope convert --pieces NAME.py`.

use livescope_convert::Program;
use livescope_syntax::{Builder, Draft, Tree, parse_module};

fn convert(text: &str) -> Vec<Tree> {
    let program = Program::of_module(&parse_module(text).unwrap()).unwrap();
    let pieces = program.piece_nodes().map(|node| program.piece(node).tree);
    [program.direct()].into_iter().chain(pieces).collect()
}

/// One line for each node, without positions.
fn outline(tree: &Tree) -> Vec<String> {
    let describe = |node| {
        let (name, children) =
            (tree.identifier(node).map(|name| &tree.symbols()[name]), tree.children(node).count());
        format!("{:?} {name:?} {:?} {:?} {children}", tree.kind(node), tree.tag(node, 0), tree.constant(node))
    };
    let mut declared: Vec<_> = tree.symbols().iter().collect();
    declared.sort_unstable();
    tree.nodes().map(describe).chain([declared.join(" ")]).collect()
}

fn check(source: &str, expected: &str) {
    let module = parse_module(expected).unwrap();
    let definitions =
        module.children(module.root()).map(|node| Builder::new(&module).finish(Draft::Source(node)));
    let expected: Vec<_> = definitions.map(|tree| outline(&tree)).collect();
    assert_eq!(convert(source).iter().map(outline).collect::<Vec<_>>(), expected);
}

#[test]
fn branches() {
    check(include_str!("fixtures/branches.py"), include_str!("fixtures/branches.converted.py"));
}

#[test]
fn loops() {
    check(include_str!("fixtures/loops.py"), include_str!("fixtures/loops.converted.py"));
}

#[test]
fn exceptions() {
    check(include_str!("fixtures/exceptions.py"), include_str!("fixtures/exceptions.converted.py"));
}

#[test]
fn size_grows_linearly() {
    let nested = |depth: usize| {
        let level =
            |n: usize| format!("{0}v{n} = g(x)\n{0}if x: return v{n}\n{0}if x > {n} and x:\n", " ".repeat(n));
        format!("def f(x):\n{}{}pass\n", (1..=depth).map(level).collect::<String>(), " ".repeat(depth + 1))
    };
    let long = |length: usize| format!("def f(x):\n{}", " while x:\n  if g(x): return x\n".repeat(length));
    let size = |text: String| convert(&text).iter().map(|tree| tree.nodes().len()).sum::<usize>();
    assert!(size(nested(80)) < size(nested(8)) * 11);
    assert!(size(long(200)) < size(long(20)) * 11);
}
