//! The order of the walk. Work waits on a list, so nothing recurses, and equal work is done once.

use std::rc::Rc;

use ahash::{AHashSet, RandomState};
use hashbrown::HashTable;
use livescope_digest::NodeId;
use livescope_digest::large::Paged;
use livescope_rules::Expand;
use livescope_runtime::Address;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyType};

use crate::cpython::Object;

/// One thing to visit. Each becomes one node of the graph.
#[derive(Clone)]
pub(crate) enum Task<'py> {
    /// What the caller gave.
    Target(Object<'py>),
    /// An object, whole.
    Value(Object<'py>),
    /// The same, but it makes no difference whether it is shared with anything else.
    Copy(Object<'py>),
    /// What a hasher gave, to which no hasher applies again.
    StandIn(Object<'py>),
    /// What an object holds, whatever hashers and the registry say about it.
    State(Object<'py>),
    /// A transform or compiler. What is opaque in it blinds nothing.
    Machinery(Object<'py>),
    /// What `globals()` gives.
    Globals(Bound<'py, PyDict>),
    /// One level of a structure that a rule knows how to read.
    Nested(Object<'py>, Expand),
    /// The members of a set.
    Members(Rc<[Object<'py>]>),
    /// A function's code and what that reads, given the first argument if it is known.
    Code(Bound<'py, PyFunction>, Option<Object<'py>>),
    /// The function that describes a registered wrapper, and that wrapper. The guard watches what it reads.
    Describer(Bound<'py, PyFunction>, Object<'py>),
    /// Something that is keyed only as these words.
    Note(Rc<str>),
}

/// What two tasks have in common when they are the same work.
type Signature = (u8, Address, Address);

impl<'py> Task<'py> {
    fn signature(&self) -> Option<Signature> {
        let (kind, second) = match self {
            Self::Value(_) => (0, None),
            Self::Copy(_) => (1, None),
            Self::StandIn(_) => (2, None),
            Self::State(_) => (3, None),
            Self::Machinery(_) => (4, None),
            Self::Globals(_) => (5, None),
            Self::Nested(..) => (6, None),
            Self::Code(_, first) => (7, first.as_ref()),
            Self::Describer(_, first) => (8, Some(first)),
            Self::Target(_) | Self::Members(_) | Self::Note(_) => return None,
        };
        Some((kind, Address::of_optional(self.object()), Address::of_optional(second)))
    }

    /// The object that it is about.
    pub fn object(&self) -> Option<&Object<'py>> {
        match self {
            Self::Target(it) | Self::Value(it) | Self::Copy(it) | Self::StandIn(it) | Self::State(it) => {
                Some(it)
            }
            Self::Machinery(it) | Self::Nested(it, _) => Some(it),
            Self::Globals(globals) => Some(globals),
            Self::Code(function, _) | Self::Describer(function, _) => Some(function),
            Self::Members(_) | Self::Note(_) => None,
        }
    }

    /// The value that it keys whole.
    pub fn value(&self) -> Option<&Object<'py>> {
        match self {
            Self::Value(it) | Self::Copy(it) | Self::StandIn(it) | Self::State(it) => Some(it),
            _ => None,
        }
    }

    /// The function, class or module that it is about.
    pub fn definition(&self) -> Option<&Object<'py>> {
        let is_definition = |it: &&Object<'py>| {
            it.is_instance_of::<PyFunction>()
                || it.is_instance_of::<PyType>()
                || it.is_instance_of::<PyModule>()
        };
        self.object().filter(is_definition)
    }
}

/// Which of a node's parts are visited as [copies](Task::Copy).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Copies {
    None,
    /// Inside a library's object. Pickling does not keep the sharing of arrays, and a loaded model must keep its key.
    Arrays,
    /// Inside the pickle of a library's immutable object, where sharing is an accident.
    ArraysAndContainers,
}

/// A task's circumstances.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    pub node: NodeId,
    /// False for what only the guard needs, such as the state behind a pickle.
    pub is_keyed: bool,
    /// False without a guard, and inside an object whose contents the guard digests again.
    pub is_guarded: bool,
    pub copies: Copies,
    /// How many stand-ins lie on the path from the target.
    pub stand_in_depth: u32,
}

#[derive(Default)]
pub(crate) struct Tasks<'py> {
    /// By node. Finished tasks keep their objects alive, so that no address is used twice.
    all: Paged<Option<Task<'py>>>,
    /// The nodes by their signatures: first those that are only guarded, then those that are keyed.
    known: [HashTable<NodeId>; 2],
    hasher: RandomState,
    has_guard: bool,
    /// The keyed nodes that a guard does not record.
    unguarded: AHashSet<NodeId>,
    unkeyed: AHashSet<NodeId>,
    waiting: Vec<Visit>,
    /// Where the running task's additions to `waiting` start.
    first_added: usize,
}

impl<'py> Tasks<'py> {
    pub fn new(has_guard: bool) -> Self {
        Self { has_guard, ..Self::default() }
    }

    /// The task's node. It is put on the list unless it has been already. `visit` is that of the task that adds it.
    pub fn add(&mut self, task: Task<'py>, mut visit: Visit) -> Option<NodeId> {
        // A checksum has only the address of a definition, so the guard must always watch inside.
        visit.is_guarded |= self.has_guard && task.definition().is_some();
        if !visit.is_keyed && !visit.is_guarded {
            return None;
        }
        visit.node = self.all.len() as NodeId;
        if let Some(signature) = task.signature() {
            let signature_of = |node: &NodeId| self.all[*node as usize].as_ref().and_then(Task::signature);
            let entry = self.known[usize::from(visit.is_keyed)].entry(
                self.hasher.hash_one(Some(signature)),
                |known| signature_of(known) == Some(signature),
                |known| self.hasher.hash_one(signature_of(known)),
            );
            let known = *entry.or_insert(visit.node).get();
            if known != visit.node {
                if visit.is_guarded && self.unguarded.remove(&known) {
                    self.add(task, Visit { is_keyed: false, ..visit });
                }
                return Some(known);
            }
        }
        if !visit.is_keyed {
            self.unkeyed.insert(visit.node);
        } else if self.has_guard && !visit.is_guarded {
            self.unguarded.insert(visit.node);
        }
        self.all.push(Some(task));
        self.waiting.push(visit);
        Some(visit.node)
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

    /// The value that the node keys whole.
    pub fn value(&self, node: NodeId) -> Option<&Object<'py>> {
        self.get(node)?.value()
    }

    /// The tasks that are in the key.
    pub fn keyed(&self) -> impl Iterator<Item = (NodeId, &Task<'py>)> {
        (0..self.len() as NodeId)
            .filter(|node| !self.unkeyed.contains(node))
            .filter_map(|node| Some((node, self.get(node)?)))
    }

    pub fn is_guarded(&self, node: NodeId) -> bool {
        self.has_guard && !self.unguarded.contains(&node)
    }

    /// The node of a value that is keyed whole.
    pub fn node_of_value(&self, value: &Object<'py>) -> Option<NodeId> {
        let signature = Task::Value(value.clone()).signature();
        let is_it = |node: &NodeId| self.get(*node).and_then(Task::signature) == signature;
        self.known[1].find(self.hasher.hash_one(signature), is_it).copied()
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn clear(&mut self) {
        (self.all, self.known) = Default::default();
    }
}
