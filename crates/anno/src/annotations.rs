//! A sparse side table: values for some of a tree's nodes.

use crate::{Id, NodeId};

/// At most one `T` for each node.
#[derive(Clone, Debug)]
pub struct Annotations<T> {
    values: Vec<Option<T>>,
}

impl<T> Annotations<T> {
    /// No node has a value yet.
    pub fn new() -> Self {
        Self { values: Vec::new() }
    }

    /// The node's value.
    pub fn get(&self, node: NodeId) -> Option<&T> {
        self.values.get(node.index())?.as_ref()
    }

    /// A mutable reference to the node's value.
    pub fn get_mut(&mut self, node: NodeId) -> Option<&mut T> {
        self.values.get_mut(node.index())?.as_mut()
    }

    /// Whether the node has a value.
    pub fn has(&self, node: NodeId) -> bool {
        self.get(node).is_some()
    }

    /// Gives the node a value, and returns the one that it had.
    pub fn set(&mut self, node: NodeId, value: T) -> Option<T> {
        if node.index() >= self.values.len() {
            self.values.resize_with(node.index() + 1, || None);
        }
        self.values[node.index()].replace(value)
    }

    /// Takes the node's value away.
    pub fn remove(&mut self, node: NodeId) -> Option<T> {
        self.values.get_mut(node.index())?.take()
    }

    /// Gives `to` the value of `from`, if that has one.
    pub fn copy(&mut self, from: NodeId, to: NodeId)
    where
        T: Clone,
    {
        if let Some(value) = self.get(from).cloned() {
            self.set(to, value);
        }
    }

    /// The nodes that have a value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &T)> {
        let numbered = self.values.iter().enumerate();
        numbered.filter_map(|(index, value)| Some((NodeId::from_index(index), value.as_ref()?)))
    }
}

impl<T> Default for Annotations<T> {
    fn default() -> Self {
        Self::new()
    }
}
