//! The exact digest of a graph.

use std::collections::VecDeque;

use ahash::AHashMap;

use super::{Edges, Graph};
use crate::Fingerprint;
use crate::digest::{Encoder, PREFIX};
use livescope_anno::for_each_component;

const UNNUMBERED: usize = usize::MAX;

impl Graph {
    /// Numbers the nodes as they are met from the root, and hashes each label with the numbers that it
    /// leads to. The graph could be rebuilt from that text, so different graphs never agree.
    pub fn fingerprint(&self, python: &str) -> Fingerprint {
        let stand_ins = self.stand_ins();
        let mut shapes = None;
        let mut numbers = vec![UNNUMBERED; self.nodes.len()];
        let mut count = 1;
        numbers[stand_ins[0] as usize] = 0;
        // Sets wait, so that members which are also reached in a fixed order have their numbers by then.
        let (mut ordered, mut unordered) = (VecDeque::from([stand_ins[0]]), VecDeque::new());
        let mut encoder = Encoder::default();
        encoder.text(PREFIX);
        encoder.text(python);
        while let Some(id) = ordered.pop_front().or_else(|| unordered.pop_front()) {
            let node = self.node(id);
            let mut edges: Edges = node.edges.iter().map(|&next| stand_ins[next as usize]).collect();
            if node.is_unordered && edges.len() > 1 {
                let shapes = shapes.get_or_insert_with(|| self.shapes(|_| true));
                edges.sort_unstable_by_key(|&next| (numbers[next as usize], shapes[next as usize]));
            }
            encoder.digest(node.label);
            encoder.number(numbers[id as usize]);
            for next in edges {
                if numbers[next as usize] == UNNUMBERED {
                    numbers[next as usize] = count;
                    count += 1;
                    if self.node(next).is_unordered { &mut unordered } else { &mut ordered }.push_back(next);
                }
                encoder.number(numbers[next as usize]);
            }
        }
        Fingerprint(encoder.finish())
    }

    /// For each node, the first that equals it: whether Python shares two equal tuples is an accident.
    fn stand_ins(&self) -> Vec<u32> {
        let mut stand_ins: Vec<u32> = (0..self.nodes.len() as u32).collect();
        let mut known = AHashMap::with_capacity(self.nodes.len());
        let successors =
            |id| self.node(id).edges.iter().copied().filter(|&next| !self.node(next).has_identity);
        for_each_component(self.nodes.len(), successors, |members| {
            // Merging on a cycle would depend on where the cycle was entered.
            if let &[id] = members
                && let node = self.node(id)
                && !node.has_identity
            {
                let mut edges: Edges = node.edges.iter().map(|&next| stand_ins[next as usize]).collect();
                if node.is_unordered {
                    edges.sort_unstable();
                }
                stand_ins[id as usize] = *known.entry((node.label, edges)).or_insert(id);
            }
        });
        stand_ins
    }
}
