use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::digest::Encoder;

fn node(label: usize, edges: &[u32]) -> Node {
    let mut encoder = Encoder::default();
    encoder.number(label);
    Node { label: encoder.finish(), edges: edges.into(), ..Node::default() }
}

/// Every node has a label of its own and leads to the next, so all are reached.
fn graphs() -> impl Strategy<Value = Vec<Node>> {
    prop::collection::vec((prop::collection::vec(any::<u32>(), 0..4), any::<[bool; 2]>()), 2..20).prop_map(
        |rows| {
            let count = rows.len() as u32;
            let build = |(index, (edges, [is_unordered, has_identity])): (usize, (Vec<u32>, [bool; 2]))| {
                let next = (index as u32 + 1 < count).then_some(index as u32 + 1);
                let edges: Vec<u32> = edges.iter().map(|edge| edge % count).chain(next).collect();
                Node { is_unordered, has_identity, ..node(index, &edges) }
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
        let mut other: Vec<Node> = (0..count).map(|id| nodes[moved(id) as usize].clone()).collect();
        for node in &mut other {
            node.edges.iter_mut().for_each(|edge| *edge = moved(*edge));
            if node.is_unordered {
                node.edges.reverse();
            }
        }
        let (graph, other) = (Graph { nodes }, Graph { nodes: other });
        prop_assert_eq!(graph.fingerprint(""), other.fingerprint(""));
        prop_assert_eq!(graph.shapes(|_| true)[0], other.shapes(|_| true)[0]);
    }

    #[test]
    fn every_label_and_edge_counts(nodes in graphs(), pick: usize) {
        let (at, count) = (pick % (nodes.len() - 1), nodes.len() as u32);
        let (mut relabelled, mut rewired) = (Graph { nodes: nodes.clone() }, Graph { nodes: nodes.clone() });
        relabelled.nodes[at + 1].label = node(99, &[]).label;
        rewired.nodes[at].edges[0] = (nodes[at].edges[0] + 1) % count;
        let graph = Graph { nodes };
        prop_assert_ne!(graph.fingerprint(""), relabelled.fingerprint(""));
        prop_assert_ne!(graph.shapes(|_| true)[0], relabelled.shapes(|_| true)[0]);
        prop_assert_ne!(graph.fingerprint(""), rewired.fingerprint(""));
    }
}

#[test]
fn sharing_counts_only_for_nodes_with_identity() {
    for has_identity in [false, true] {
        let leaf = Node { has_identity, ..node(1, &[]) };
        let shared = Graph { nodes: vec![node(0, &[1, 1]), leaf.clone()] };
        let copied = Graph { nodes: vec![node(0, &[1, 2]), leaf.clone(), leaf] };
        assert_eq!(shared.fingerprint("") != copied.fingerprint(""), has_identity);
    }
}
