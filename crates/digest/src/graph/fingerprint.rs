//! The exact digest of a graph.

use std::collections::VecDeque;

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Graph, NodeId};
use crate::digest::{Encoder, PREFIX};
use crate::{Fingerprint, large};

const UNNUMBERED: u32 = u32::MAX;

impl Graph {
    /// Numbers the nodes as they are met from the root, and hashes each label with the numbers that it
    /// leads to. The graph could be rebuilt from that text, so different graphs never agree.
    ///
    /// `check` is called often, and its error ends the work.
    pub fn fingerprint<E>(&self, python: &str, check: impl Fn() -> Result<(), E>) -> Result<Fingerprint, E> {
        let merged = self.merge_equal_nodes(&check)?;
        let mut shapes = Vec::new();
        let mut numbers = vec![UNNUMBERED; self.node_count()];
        let mut count = 1;
        numbers[merged[0] as usize] = 0;
        // Sets wait, so that members which are also reached in a fixed order have their numbers by then.
        let (mut ordered, mut unordered) = (VecDeque::from([merged[0]]), VecDeque::new());
        let (mut encoder, mut edges) = (Encoder::default(), Vec::new());
        encoder.text(PREFIX);
        encoder.text(python);
        while let Some(id) = ordered.pop_front().or_else(|| unordered.pop_front()) {
            let node = self.node(id);
            edges.extend(self.edges(id).iter().map(|&next| merged[next as usize]));
            if node.is_unordered && edges.len() > 1 {
                if shapes.is_empty() {
                    shapes = self.shapes(|_| true, &check)?;
                }
                large::sort_by_key(
                    &mut edges,
                    |&next| (numbers[next as usize], &shapes[next as usize]),
                    &check,
                )?;
            }
            check()?;
            encoder.digest(node.label);
            encoder.number(numbers[id as usize] as usize);
            for next in edges.drain(..) {
                if numbers[next as usize] == UNNUMBERED {
                    numbers[next as usize] = count;
                    count += 1;
                    if self.node(next).is_unordered { &mut unordered } else { &mut ordered }.push_back(next);
                }
                encoder.number(numbers[next as usize] as usize);
            }
        }
        Ok(Fingerprint::new(encoder.finish()))
    }

    /// For each node, the first that equals it: whether Python shares two equal tuples is an accident.
    fn merge_equal_nodes<E>(&self, check: impl Fn() -> Result<(), E>) -> Result<Vec<NodeId>, E> {
        let mut merged: Vec<NodeId> = (0..self.node_count() as NodeId).collect();
        // Each node is kept with its hash, so that the table can grow without looking at the graph.
        let (mut known, hasher) = (HashTable::<(u32, NodeId)>::new(), RandomState::new());
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let (mut edges, mut other_edges) = (Vec::new(), Vec::new());
        self.try_for_each_component(
            |node| !node.has_identity,
            |members| {
                // Merging on a cycle would depend on where the cycle was entered.
                if let &[id] = members
                    && !self.node(id).has_identity
                    && !self.edges(id).contains(&id)
                {
                    let label = self.node(id).label;
                    self.merged_edges(id, &merged, &mut edges);
                    let hash = hasher.hash_one((label, &edges)) as u32;
                    let is_equal = |&(_, other): &(u32, NodeId)| {
                        self.node(other).label == label && {
                            self.merged_edges(other, &merged, &mut other_edges);
                            other_edges == edges
                        }
                    };
                    let entry = known.entry(spread(hash), is_equal, |&(hash, _)| spread(hash));
                    merged[id as usize] = entry.or_insert((hash, id)).get().1;
                }
                check()
            },
        )?;
        Ok(merged)
    }

    fn merged_edges(&self, id: NodeId, merged: &[NodeId], edges: &mut Vec<NodeId>) {
        edges.clear();
        edges.extend(self.edges(id).iter().map(|&next| merged[next as usize]));
        if self.node(id).is_unordered {
            edges.sort_unstable();
        }
    }
}
