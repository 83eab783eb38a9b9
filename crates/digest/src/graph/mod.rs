//! What a function reaches, as a graph of labelled nodes. Nothing here recurses.
//!
//! ```python
//! row = [1]
//! a, b = [row, row], [[1], [1]]
//! ```
//!
//! A node's *label* is the digest of what it holds itself, so all three `[1]` have one label. A list has
//! an *identity*: `a` has two edges to one node and `b` has two nodes, which gives two fingerprints. Equal
//! nodes without one, such as tuples, are merged. A node's *shape* is a digest of all that it reaches,
//! however that is shared: `a` and `b` have the same.

mod fingerprint;
mod shapes;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use crate::Digest;
use crate::large::Paged;

/// A node's place in its graph.
pub type NodeId = u32;

/// One value, definition or dependency.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The digest of what the node holds itself.
    pub label: Digest,
    /// Where its edges are in the graph's list.
    edges: std::ops::Range<u32>,
    /// The order of the edges means nothing, as in a set.
    pub is_unordered: bool,
    /// Meeting this node twice differs from meeting it and an equal one.
    pub has_identity: bool,
    /// A name that a definition reads. What lies behind it is no part of the definition itself.
    pub is_dependency: bool,
}

/// Node 0 is the root.
#[derive(Default)]
pub struct Graph {
    nodes: Paged<Node>,
    edges: Vec<NodeId>,
}

impl Graph {
    /// How many nodes it has.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The node with this id.
    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// The graph grows by empty nodes until it has this one.
    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        while self.nodes.len() <= id as usize {
            self.nodes.push(Node::default());
        }
        &mut self.nodes[id as usize]
    }

    /// The nodes that this one leads to, in order.
    #[inline]
    pub fn edges(&self, id: NodeId) -> &[NodeId] {
        let range = &self.node(id).edges;
        &self.edges[range.start as usize..range.end as usize]
    }

    /// The node's earlier edges are copied to the end of the list, so add many at once.
    pub fn add_edges(&mut self, id: NodeId, more: &[NodeId]) {
        let (old, start) = (self.node_mut(id).edges.clone(), self.edges.len() as u32);
        self.edges.extend_from_within(old.start as usize..old.end as usize);
        self.edges.extend_from_slice(more);
        self.node_mut(id).edges = start..self.edges.len() as u32;
    }

    /// Gives each strongly connected component to `found`, those that are led to first. Only edges to the
    /// nodes that `enters` accepts are followed. The first error ends the search.
    fn try_for_each_component<E>(
        &self,
        enters: impl Fn(&Node) -> bool,
        mut found: impl FnMut(&[NodeId]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut result, has_failed) = (Ok(()), Cell::new(false));
        let successors = |id| {
            let edges = self.edges(id).iter().copied().take_while(|_| !has_failed.get());
            edges.filter(|&next| enters(self.node(next)))
        };
        livescope_anno::for_each_component(self.node_count(), successors, |members| {
            if !has_failed.get() {
                result = found(members);
                has_failed.set(result.is_err());
            }
        });
        result
    }
}
