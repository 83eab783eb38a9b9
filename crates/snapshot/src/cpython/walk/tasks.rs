//! The order of the walk. Work waits on a list, so nothing recurses, and equal work is done once.

use std::rc::Rc;

use ahash::RandomState;
use hashbrown::HashTable;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::Object;
use crate::cpython::guard::Address;
use crate::graph::NodeId;
use crate::large::Paged;

/// One thing to visit. Each becomes one node of the graph.
#[derive(Clone)]
pub(crate) enum Task<'py> {
    /// What the caller gave.
    Target(Object<'py>),
    /// An object, whole.
    Value(Object<'py>),
    /// What a hasher gave, to which no hasher applies again.
    StandIn(Object<'py>),
    /// What an object holds, whatever hashers and the registry say about it.
    State(Object<'py>),
    /// A piece of a pydantic schema.
    Schema(Object<'py>),
    /// The members of a set.
    Members(Rc<[Object<'py>]>),
    /// A function's code and what that reads, given the first argument if it is known.
    Code(Bound<'py, PyFunction>, Option<Object<'py>>),
    /// A user's hasher and its argument. The guard cannot call the hasher, so it watches what the hasher reads.
    Describer(Bound<'py, PyFunction>, Object<'py>),
    /// Something that counts only as these words.
    Note(Rc<str>),
}

/// What two tasks have in common when they are the same work.
type TaskKey = (u8, Address, Address);

impl Task<'_> {
    fn key(&self) -> Option<TaskKey> {
        Some(match self {
            Self::Value(object) => (0, Address::of(object), Address::NONE),
            Self::StandIn(object) => (1, Address::of(object), Address::NONE),
            Self::State(object) => (2, Address::of(object), Address::NONE),
            Self::Code(function, first) => (3, Address::of(function), Address::of_optional(first.as_ref())),
            Self::Describer(function, first) => (4, Address::of(function), Address::of(first)),
            Self::Schema(object) => (5, Address::of(object), Address::NONE),
            Self::Target(_) | Self::Members(_) | Self::Note(_) => return None,
        })
    }
}

/// Who is told about what a task finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    KeyAndGuard,
    /// A stand-in is in the key, while the guard watches the object that it was made from.
    GuardOnly,
}

/// A task's circumstances.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub node: NodeId,
    pub coverage: Coverage,
    /// How many stand-ins lie on the path from the target.
    pub stand_in_depth: u32,
}

#[derive(Default)]
pub(super) struct Tasks<'py> {
    /// By node. Finished tasks keep their objects alive, so that no address is used twice.
    all: Paged<Option<Task<'py>>>,
    /// For each coverage, the nodes by their tasks' keys. It holds only ids, as there may be millions.
    known: [HashTable<NodeId>; 2],
    hasher: RandomState,
    waiting: Vec<Visit>,
    /// Where the running task's additions to `waiting` start.
    first_added: usize,
}

impl<'py> Tasks<'py> {
    /// The task's node. It is put on the list unless it has been already.
    pub fn add(&mut self, task: Task<'py>, coverage: Coverage, stand_in_depth: u32) -> NodeId {
        let node = self.all.len() as NodeId;
        if let Some(key) = task.key() {
            let key_of = |node: &NodeId| self.all[*node as usize].as_ref().and_then(Task::key);
            let entry = self.known[coverage as usize].entry(
                self.hasher.hash_one(Some(key)),
                |known| key_of(known) == Some(key),
                |known| self.hasher.hash_one(key_of(known)),
            );
            let known = *entry.or_insert(node).get();
            if known != node {
                return known;
            }
        }
        self.all.push(Some(task));
        self.waiting.push(Visit { node, coverage, stand_in_depth });
        node
    }

    /// A node that has no task, because the caller writes it at once.
    pub fn reserve(&mut self) -> NodeId {
        self.all.push(None);
        self.all.len() as NodeId - 1
    }

    /// Depth first, and a task's parts in the order in which it added them.
    pub fn next(&mut self) -> Option<(Visit, Task<'py>)> {
        self.waiting[self.first_added..].reverse();
        self.first_added = self.waiting.len().saturating_sub(1);
        let visit = self.waiting.pop()?;
        Some((visit, self.all[visit.node as usize].clone()?))
    }

    pub fn get(&self, node: NodeId) -> Option<&Task<'py>> {
        self.all.get(node as usize)?.as_ref()
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The value that the node stands for.
    pub fn object(&self, node: NodeId) -> Option<&Object<'py>> {
        match self.all[node as usize].as_ref()? {
            Task::Value(object) | Task::StandIn(object) | Task::State(object) => Some(object),
            _ => None,
        }
    }

    /// The node of a value that counts whole.
    pub fn node_of_value(&self, value: &Object<'py>, coverage: Coverage) -> Option<NodeId> {
        let key = Task::Value(value.clone()).key();
        let is_it = |node: &NodeId| self.all[*node as usize].as_ref().and_then(Task::key) == key;
        self.known[coverage as usize].find(self.hasher.hash_one(key), is_it).copied()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }
}
