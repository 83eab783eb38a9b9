//! What a function reaches, as a graph of labelled nodes. Nothing here recurses.

mod fingerprint;
mod shapes;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use crate::Digest;

pub(crate) type Edges = SmallVec<[u32; 4]>;

/// One value, definition or dependency.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// The digest of what the node holds itself.
    pub label: Digest,
    pub edges: Edges,
    /// The order of the edges means nothing, as in a set.
    pub is_unordered: bool,
    /// Meeting this node twice differs from meeting it and an equal one.
    pub has_identity: bool,
    /// A name that a definition reads. What lies behind it is no part of the definition itself.
    pub is_dependency: bool,
}

/// Node 0 is the root.
#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    pub fn add(&mut self, node: Node) -> u32 {
        self.nodes.push(node);
        (self.nodes.len() - 1) as u32
    }

    pub fn node(&self, id: u32) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn node_mut(&mut self, id: u32) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}
