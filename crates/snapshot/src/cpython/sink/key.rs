//! Writing the graph from which the fingerprint comes, one node at a time.
//!
//! A node is *open* while its task runs. Its fields are hashed into its label, and each part that is a
//! node of its own becomes an edge. For `[1, T]` the fields are `Object`, `Edge` (to `list`), a count,
//! the integer and `Edge` (to `T`). While no node is open, as when only the guard wants a task, every
//! write does nothing.

use livescope_digest::{Digest, Encoder, Graph, NodeId, Tag};
use livescope_manifest::DependencyKind;
use pyo3::prelude::*;

use crate::cpython::scalar;

#[derive(Default)]
pub(crate) struct KeyWriter {
    pub graph: Graph,
    open: Option<NodeId>,
    /// The open node has its label already.
    is_reopened: bool,
    fields: Encoder,
    /// For the nodes that are written at once, while another is open.
    label: Encoder,
    edges: Vec<NodeId>,
}

impl KeyWriter {
    /// Finishes the open node, and opens `next`. Only dependencies and accesses may be added to one that is reopened.
    pub(super) fn switch_to(&mut self, next: Option<NodeId>, is_reopened: bool) {
        if let Some(node) = self.open {
            if !self.is_reopened {
                self.graph.node_mut(node).label = self.fields.finish();
            }
            if !self.edges.is_empty() {
                self.graph.add_edges(node, &self.edges);
            }
            self.edges.clear();
        }
        (self.open, self.is_reopened) = (next, is_reopened);
    }

    /// The open node's fields.
    pub fn encoder(&mut self) -> Option<&mut Encoder> {
        self.open.map(|_| &mut self.fields)
    }

    pub fn field(&mut self, tag: Tag, content: &[u8]) {
        if let Some(fields) = self.encoder() {
            fields.field(tag, content);
        }
    }

    pub fn tag(&mut self, tag: Tag) {
        self.field(tag, &[]);
    }

    pub fn text(&mut self, text: &str) {
        self.field(Tag::Text, text.as_bytes());
    }

    pub fn number(&mut self, number: usize) {
        if let Some(fields) = self.encoder() {
            fields.number(number);
        }
    }

    pub fn digest(&mut self, digest: Digest) {
        if let Some(fields) = self.encoder() {
            fields.digest(digest);
        }
    }

    pub fn scalar(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.encoder().map_or(Ok(()), |fields| scalar::write(value, fields))
    }

    pub(super) fn edge(&mut self, to: NodeId) {
        if self.open.is_some() {
            self.tag(Tag::Edge);
            self.edges.push(to);
        }
    }

    /// Writes `node` as a dependency of the open node. It is no part of the open node's label.
    pub(super) fn dependency(&mut self, node: NodeId, name: &str, kind: DependencyKind, value: NodeId) {
        // A builtin that is bound to a global of its own name is still the same value.
        let origin = if kind == DependencyKind::Builtin { DependencyKind::Global } else { kind };
        self.label.field(Tag::Dependency, origin.as_str().as_bytes());
        self.label.text(name);
        self.labelled_edge(node, value);
    }

    /// Writes `node` as the open node's access, with these numbers, to a holder that may be written.
    pub(super) fn access(&mut self, node: NodeId, numbers: &[usize], holder: NodeId) {
        self.label.field(Tag::Access, &[]);
        for &number in numbers {
            self.label.number(number);
        }
        self.labelled_edge(node, holder);
    }

    /// Writes `node` as a holder of which only the identity is keyed.
    pub(super) fn holder(&mut self, node: NodeId) {
        self.label.field(Tag::Holder, &[]);
        let written = self.graph.node_mut(node);
        (written.label, written.has_identity) = (self.label.finish(), true);
    }

    fn labelled_edge(&mut self, node: NodeId, value: NodeId) {
        let written = self.graph.node_mut(node);
        (written.label, written.is_dependency) = (self.label.finish(), true);
        self.graph.add_edges(node, &[value]);
        self.edges.push(node);
    }

    /// Makes meeting the open node twice differ from meeting it and an equal one.
    pub(super) fn mark_identity(&mut self) {
        if let Some(node) = self.open {
            self.graph.node_mut(node).has_identity = true;
        }
    }

    /// Makes the order of the open node's edges irrelevant.
    pub fn forget_order(&mut self) {
        if let Some(node) = self.open {
            self.graph.node_mut(node).is_unordered = true;
        }
    }
}
