//! Each file in `fixtures` has a snapshot: its text, with what the analyses say of each line.

use std::fmt::Write;

use livescope_activity::Activity;
use livescope_anno::{Id, NodeId};
use livescope_flow::graph::Event;
use livescope_flow::{Error, Flow, VariableId};
use livescope_syntax::{Kind, Tree, parse_module};

fn analyse(text: &str) -> Result<(Tree, Flow), Error> {
    let tree = parse_module(text).unwrap();
    Flow::of(&tree, &Activity::of(&tree)).map(|flow| (tree, flow))
}

/// The text, with the labels of the nodes that start on each line.
fn listing(text: &str, label: impl Fn(&Tree, &Flow, NodeId) -> Option<String>) -> String {
    let (tree, flow) = analyse(text).unwrap();
    let lines = (1..).zip(text.lines()).map(|(number, line)| {
        let here = tree.nodes().filter(|&node| tree.start(node).line == number);
        let labels: Vec<_> = here.filter_map(|node| label(&tree, &flow, node)).collect();
        let comment = if labels.is_empty() { String::new() } else { format!("# {}", labels.join("; ")) };
        format!("{number:2} {line:40}{comment}").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn lists(flow: &Flow, lists: &[(&str, &[VariableId])]) -> Vec<String> {
    let filled = lists.iter().filter(|(_, list)| !list.is_empty());
    filled.map(|(title, list)| format!("{title}: {}", flow.names(list).join(" "))).collect()
}

#[test]
fn blocks() {
    insta::assert_snapshot!(listing(include_str!("fixtures/blocks.py"), |_, flow, node| {
        let block = flow.block(node)?;
        let (inputs, outputs, carried) =
            (("in", &*block.inputs), ("out", &*block.outputs), ("carried", &*block.carried));
        let mut parts = lists(flow, &[inputs, outputs, carried, ("maybe unbound", &block.maybe_unbound)]);
        parts.extend(block.exits.iter().map(|exit| exit.as_str().to_owned()));
        Some(parts.join(", "))
    }));
}

/// Each read has the lines of its definitions, and a `?` unless it is surely bound.
#[test]
fn definitions() {
    insta::assert_snapshot!(listing(include_str!("fixtures/definitions.py"), |tree, flow, node| {
        let name = &tree.symbols()[tree.identifier(node).filter(|_| tree.is_load(node))?];
        let lines: Vec<_> = flow.definitions(node).iter().map(|&id| tree.start(flow[id].node).line).collect();
        let doubt = if flow.is_surely_bound(node) { "" } else { "?" };
        (!["c", "E"].contains(&name)).then(|| format!("{name}{doubt} {lines:?}"))
    }));
}

#[test]
fn statements() {
    insta::assert_snapshot!(listing(include_str!("fixtures/statements.py"), |tree, flow, node| {
        let (live_in, live_out) = (flow.live_in(node), flow.live_out(node));
        let (defined, bound) = (flow.defined_in(node), flow.surely_bound_in(node));
        let found = [("live", &*live_in), ("then", &live_out), ("defined", &defined), ("bound", &bound)];
        tree.kind(node).is_statement().then(|| lists(flow, &found).join(", "))
    }));
}

#[test]
fn graph() {
    let tree = parse_module(include_str!("fixtures/graph.py")).unwrap();
    let activity = Activity::of(&tree);
    let (graph, mut text) = (&activity.graphs().values()[0], String::new());
    for block in graph.blocks() {
        let accesses = graph.events(block).iter().filter_map(|event| {
            let Event::Access(id) = *event else { return None };
            let name = activity.names().qual_name(activity[id].name?, activity.symbols());
            Some(format!("{:?} {name}", activity[id].mode))
        });
        let mut edges: Vec<_> = graph.outgoing(block).map(|edge| (edge.to.index(), edge.kind)).collect();
        edges.sort_by_key(|&(to, _)| to);
        writeln!(text, "{:2} {:28} {edges:?}", block.index(), accesses.collect::<Vec<_>>().join(", "))
            .unwrap();
    }
    insta::assert_snapshot!(text);
}

#[test]
fn nested_finally_blocks_are_not_copied_without_end() {
    let level = |depth| {
        let lines = ["try:", " if c: break", " if c: continue", " if c: return", "finally:"];
        lines.map(|line| format!("{}{line}\n", " ".repeat(depth))).concat()
    };
    let nest: String = (2..40).map(level).collect();
    let (tree, flow) =
        analyse(&format!("def f(c):\n while c:\n{nest}{}x = 1\n return x", " ".repeat(40))).unwrap();
    assert_eq!(flow.definitions(tree.nodes().last().unwrap()).len(), 1);
}

#[test]
fn too_many_loops_are_refused() {
    let clauses = |count| analyse(&format!("[x{}]", " for x in x".repeat(count))).err();
    assert_eq!([clauses(100), clauses(101)], [None, Some(Error::TooManyLoops)]);
}

#[test]
fn thousands_of_variables_are_told_apart() {
    let stores: String =
        (0..3000).map(|n| format!("  {}v{n} = 0\n", if n % 3 == 0 { "if c: " } else { "" })).collect();
    let loads: String = (0..3000).map(|n| format!("v{n}, ")).collect();
    let (tree, flow) = analyse(&format!("def f(c):\n while c:\n{stores}  {loads}")).unwrap();
    assert!(
        tree.nodes()
            .rev()
            .take(3000)
            .rev()
            .map(|read| flow.is_surely_bound(read))
            .eq((0..3000).map(|n| n % 3 != 0))
    );
    let block = flow.block(tree.nodes().find(|&node| tree.kind(node) == Kind::While).unwrap()).unwrap();
    assert_eq!(block.carried.len(), 1000);
}
