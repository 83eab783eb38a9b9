use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::digest::Encoder;

#[derive(Clone, Debug, Default)]
struct Row {
    label: usize,
    edges: Vec<NodeId>,
    is_unordered: bool,
    has_identity: bool,
}

fn node(label: usize, edges: &[NodeId]) -> Row {
    Row { label, edges: edges.into(), ..Row::default() }
}

fn graph(rows: &[Row]) -> Graph {
    let (mut graph, mut encoder) = (Graph::default(), Encoder::default());
    for (id, row) in (0..).zip(rows) {
        encoder.number(row.label);
        let node = graph.node_mut(id);
        (node.label, node.is_unordered, node.has_identity) =
            (encoder.finish(), row.is_unordered, row.has_identity);
        row.edges.iter().for_each(|&edge| graph.add_edges(id, &[edge]));
    }
    graph
}

fn fingerprint(rows: &[Row]) -> Result<crate::Fingerprint, ()> {
    graph(rows).fingerprint("", || Ok(()))
}

fn shape(rows: &[Row]) -> Result<Digest, ()> {
    Ok(graph(rows).shapes(|_| true, || Ok(()))?[0])
}

/// Every node has a label of its own and leads to the next, so all are reached.
fn graphs() -> impl Strategy<Value = Vec<Row>> {
    prop::collection::vec((prop::collection::vec(any::<u32>(), 0..4), any::<[bool; 2]>()), 2..20).prop_map(
        |rows| {
            let count = rows.len() as u32;
            let build = |(index, (edges, [is_unordered, has_identity])): (usize, (Vec<u32>, [bool; 2]))| {
                let next = (index as u32 + 1 < count).then_some(index as u32 + 1);
                let edges: Vec<u32> = edges.iter().map(|edge| edge % count).chain(next).collect();
                Row { is_unordered, has_identity, ..node(index, &edges) }
            };
            rows.into_iter().enumerate().map(build).collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_order_of_discovery_does_not_count(nodes in graphs()) {
        let count = nodes.len() as u32;
        let moved = |id: u32| (count - id) % count;
        let mut other: Vec<Row> = (0..count).map(|id| nodes[moved(id) as usize].clone()).collect();
        for node in &mut other {
            node.edges.iter_mut().for_each(|edge| *edge = moved(*edge));
            if node.is_unordered {
                node.edges.reverse();
            }
        }
        prop_assert_eq!(fingerprint(&nodes), fingerprint(&other));
        prop_assert_eq!(shape(&nodes), shape(&other));
    }

    #[test]
    fn every_label_and_edge_counts(nodes in graphs(), pick: usize) {
        let (at, count) = (pick % (nodes.len() - 1), nodes.len() as u32);
        let (mut relabelled, mut rewired) = (nodes.clone(), nodes.clone());
        relabelled[at + 1].label = 99;
        rewired[at].edges[0] = (nodes[at].edges[0] + 1) % count;
        prop_assert_ne!(fingerprint(&nodes), fingerprint(&relabelled));
        prop_assert_ne!(shape(&nodes), shape(&relabelled));
        prop_assert_ne!(fingerprint(&nodes), fingerprint(&rewired));
    }
}

#[test]
fn sharing_counts_only_for_nodes_with_identity() {
    for has_identity in [false, true] {
        let leaf = Row { has_identity, ..node(1, &[]) };
        let shared = [node(0, &[1, 1]), leaf.clone()];
        let copied = [node(0, &[1, 2]), leaf.clone(), leaf];
        assert_eq!(fingerprint(&shared) != fingerprint(&copied), has_identity);
    }
}

#[test]
fn an_error_from_the_check_ends_the_work() {
    let chain: Vec<Row> = (0..100).map(|id| node(0, &[(id + 1).min(99)])).collect();
    let calls = Cell::new(0);
    let check = || if calls.replace(calls.get() + 1) < 5 { Ok(()) } else { Err("interrupted") };
    assert_eq!(graph(&chain).fingerprint("", check), Err("interrupted"));
    assert_eq!(calls.get(), 6);
}
