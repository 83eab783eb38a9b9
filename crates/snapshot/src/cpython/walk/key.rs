//! Writing the graph from which the fingerprint comes, one node at a time.
//!
//! A node is *open* while its task runs. Its fields are hashed into its label, and each part that is a
//! node of its own becomes an edge. For `[1, T]` the fields are `Object`, `Edge` (to `list`), a count,
//! the integer and `Edge` (to `T`). While no node is open, as when only the guard wants a task, every
//! write does nothing.

use pyo3::prelude::*;

use super::values::scalar;
use crate::cpython::library::Release;
use crate::digest::Encoder;
use crate::graph::{Graph, NodeId};
use crate::tag::Tag;
use crate::{DependencyKind, Digest};

#[derive(Default)]
pub(super) struct KeyWriter {
    graph: Graph,
    open: Option<NodeId>,
    /// The open node has its label already.
    is_reopened: bool,
    fields: Encoder,
    /// For the nodes that are written at once, while another is open.
    label: Encoder,
    edges: Vec<NodeId>,
    /// The nodes that name a release of which something cannot be told.
    pub doubted: Vec<(NodeId, Release)>,
}

impl KeyWriter {
    pub fn open(&mut self, node: NodeId) {
        (self.open, self.is_reopened) = (Some(node), false);
    }

    /// Opens a finished node, to which only dependencies and accesses may be added.
    pub fn reopen(&mut self, node: NodeId) {
        (self.open, self.is_reopened) = (Some(node), true);
    }

    pub fn close(&mut self) {
        if let Some(node) = self.open.take() {
            if !self.is_reopened {
                self.graph.node_mut(node).label = self.fields.finish();
            }
            if !self.edges.is_empty() {
                self.graph.add_edges(node, &self.edges);
            }
            self.edges.clear();
        }
    }

    /// Gives the graph `count` nodes. Those that were never opened are empty, and nothing leads to them.
    pub fn finish(&mut self, count: usize) {
        self.graph.node_mut(count as NodeId - 1);
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Whether what is written counts. Costly work that only the key needs asks first.
    pub fn is_on(&self) -> bool {
        self.open.is_some()
    }

    /// The open node's fields.
    pub fn encoder(&mut self) -> Option<&mut Encoder> {
        self.open.map(|_| &mut self.fields)
    }

    pub fn field(&mut self, tag: Tag, content: &[u8]) {
        self.encoder().into_iter().for_each(|fields| fields.field(tag, content));
    }

    pub fn tag(&mut self, tag: Tag) {
        self.field(tag, &[]);
    }

    pub fn text(&mut self, text: &str) {
        self.field(Tag::Text, text.as_bytes());
    }

    pub fn number(&mut self, number: usize) {
        self.encoder().into_iter().for_each(|fields| fields.number(number));
    }

    pub fn digest(&mut self, digest: Digest) {
        self.encoder().into_iter().for_each(|fields| fields.digest(digest));
    }

    pub fn scalar(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.encoder().map_or(Ok(()), |fields| scalar::write(value, fields))
    }

    /// Something of a library, which counts by name and version.
    pub fn library_name(&mut self, release: &Release, name: &str) {
        self.doubted
            .extend(self.open.filter(|_| release.doubt().is_some()).map(|node| (node, release.clone())));
        self.field(Tag::Library, release.as_bytes());
        self.text(name);
    }

    pub fn edge(&mut self, to: NodeId) {
        if self.is_on() {
            self.tag(Tag::Edge);
            self.edges.push(to);
        }
    }

    /// Writes `node` as a dependency of the open node. It is no part of the open node's label.
    pub fn dependency(&mut self, node: NodeId, name: &str, kind: DependencyKind, value: NodeId) {
        // A builtin that is bound to a global of its own name is still the same value.
        let origin = if kind == DependencyKind::Builtin { DependencyKind::Global } else { kind };
        let label = &mut self.label;
        label.field(Tag::Dependency, origin.as_str().as_bytes());
        label.text(name);
        self.labelled_edge(node, value);
    }

    /// Writes `node` as the open node's access, with these numbers, to a holder that may be written.
    pub fn shared(&mut self, node: NodeId, access: &[usize], holder: NodeId) {
        let label = &mut self.label;
        label.field(Tag::Access, &[]);
        access.iter().for_each(|&number| label.number(number));
        self.labelled_edge(node, holder);
    }

    /// Writes `node` as a holder of which only the identity counts.
    pub fn holder(&mut self, node: NodeId) {
        let label = &mut self.label;
        label.field(Tag::Holder, &[]);
        let written = self.graph.node_mut(node);
        (written.label, written.has_identity) = (label.finish(), true);
    }

    fn labelled_edge(&mut self, node: NodeId, value: NodeId) {
        let written = self.graph.node_mut(node);
        (written.label, written.is_dependency) = (self.label.finish(), true);
        self.graph.add_edges(node, &[value]);
        self.edges.push(node);
    }

    /// Makes meeting the open node twice differ from meeting it and an equal one.
    pub fn give_identity(&mut self) {
        self.open.into_iter().for_each(|node| self.graph.node_mut(node).has_identity = true);
    }

    /// Makes the order of the open node's edges count for nothing.
    pub fn forget_order(&mut self) {
        self.open.into_iter().for_each(|node| self.graph.node_mut(node).is_unordered = true);
    }
}
