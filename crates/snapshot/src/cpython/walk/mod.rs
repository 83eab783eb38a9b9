//! The walk over everything that a function reaches. It builds the graph and the guard together.
//!
//! Each node is a [`Task`] that waits on a list, so nothing recurses. Running a task writes the node's
//! label to `out`, and gives the node an edge for each further task that it names.

mod aliases;
mod annotations;
mod buffer;
mod class;
mod code;
mod environment;
mod function;
mod imports;
mod layout;
mod lookup;
mod object;
mod pickle;
mod reads;
mod report;
mod scalar;
mod target;
mod value;

use std::rc::Rc;

use ahash::{AHashMap, AHashSet};
use livescope_runtime::{Exception, enter};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};

use super::Options;
use super::guard::{Address, Guard, Recorder};
use super::library::{Libraries, Release};
use crate::digest::Encoder;
use crate::graph::{Graph, Node};
use crate::{DependencyKind, Fingerprint};
use layout::Layout;
use report::{Entry, Notes};

type Object<'py> = Bound<'py, PyAny>;

/// `__reduce__` or a hasher may make a new object each time, for ever.
const MOST_NESTED_STAND_INS: u32 = 100_000;

/// An import can change what an earlier part of the walk saw, so a walk that imports is done again.
const MOST_WALKS: usize = 4;

/// What a walk is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Fingerprint,
    Guard,
    Both,
}

enum Task<'py> {
    /// What the caller gave.
    Target(Object<'py>),
    /// An object, whole.
    Value(Object<'py>),
    /// What a hasher gave, to which no hasher applies again.
    StandIn(Object<'py>),
    /// What an object holds, whatever hashers and the registry say about it.
    State(Object<'py>),
    /// The members of a set.
    Members(Vec<Object<'py>>),
    /// A function's code and what that reads, given the first argument if it is known.
    Code(Bound<'py, PyFunction>, Option<Object<'py>>),
    /// The same for a hasher or `describe` and its argument, of which it is all that needs watching.
    Describer(Bound<'py, PyFunction>, Object<'py>),
    /// Something that counts only as these words.
    Note(String),
}

impl Task<'_> {
    fn identity(&self) -> Option<(u8, Address, Address)> {
        Some(match self {
            Self::Value(object) => (0, Address::of(object), Address::NONE),
            Self::StandIn(object) => (1, Address::of(object), Address::NONE),
            Self::State(object) => (2, Address::of(object), Address::NONE),
            Self::Code(function, first) => (3, Address::of(function), Address::of_optional(first.as_ref())),
            Self::Describer(function, first) => (4, Address::of(function), Address::of(first)),
            Self::Target(_) | Self::Members(_) | Self::Note(_) => return None,
        })
    }
}

/// Where a task stands in the walk.
#[derive(Clone, Copy)]
struct Place {
    node: u32,
    /// It is watched, but is no part of the fingerprint.
    is_hidden: bool,
    stand_ins: u32,
}

pub(crate) struct Walk<'a, 'py> {
    py: Python<'py>,
    options: &'a Options,
    libraries: Libraries<'a, 'py>,
    seen: Recorder<'py>,
    graph: Graph,
    notes: Notes,
    waiting: Vec<(Place, Task<'py>)>,
    /// Finished tasks keep their objects alive, so that no address is used twice.
    finished: Vec<Task<'py>>,
    nodes: AHashMap<(bool, (u8, Address, Address)), u32>,
    layouts: AHashMap<Address, Rc<Layout<'py>>>,
    /// The target's own layers, which are entered even in a library.
    entered: AHashSet<Address>,
    /// Attributes that `ignore` names, of objects that count whole.
    ignored_attributes: AHashMap<Address, Vec<Object<'py>>>,
    has_imported: bool,
    here: Place,
    out: Encoder,
}

impl<'a, 'py> Walk<'a, 'py> {
    /// `is_loose` asks for a guard that does not keep the target's receiver alive.
    pub fn of(
        target: &Object<'py>,
        options: &'a Options,
        purpose: Purpose,
        is_loose: bool,
    ) -> PyResult<Self> {
        enter()?;
        let mut walk = Self::once(target, options, purpose, is_loose)?;
        for _ in 1..MOST_WALKS {
            if walk.has_imported {
                walk = Self::once(target, options, purpose, is_loose)?;
            }
        }
        Ok(walk)
    }

    fn once(target: &Object<'py>, options: &'a Options, purpose: Purpose, is_loose: bool) -> PyResult<Self> {
        let py = target.py();
        let mut walk = Self {
            py,
            options,
            libraries: Libraries::new(py, &options.follow)?,
            seen: Recorder::new(purpose != Purpose::Fingerprint, is_loose),
            graph: Graph::default(),
            notes: Notes::default(),
            waiting: Vec::new(),
            finished: Vec::new(),
            nodes: AHashMap::new(),
            layouts: AHashMap::new(),
            entered: AHashSet::new(),
            ignored_attributes: AHashMap::new(),
            has_imported: false,
            here: Place { node: 0, is_hidden: purpose == Purpose::Guard, stand_ins: 0 },
            out: Encoder::default(),
        };
        walk.node_for(Task::Target(target.clone()), walk.here.is_hidden);
        while let Some((place, task)) = walk.waiting.pop() {
            py.check_signals()?;
            let first_new = walk.waiting.len();
            walk.here = place;
            walk.run(&task)?;
            walk.graph.node_mut(place.node).label = walk.out.finish();
            walk.waiting[first_new..].reverse();
            walk.finished.push(task);
        }
        Ok(walk)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.graph.fingerprint(&self.python())
    }

    pub fn into_guard(self, held_by_caller: &[Address]) -> Guard {
        self.seen.finish(held_by_caller)
    }

    fn python(&self) -> String {
        let version = self.py.version_info();
        format!("{}.{}", version.major, version.minor)
    }

    fn run(&mut self, task: &Task<'py>) -> PyResult<()> {
        match task {
            Task::Target(target) => self.target(target),
            Task::Value(value) => self.value(value),
            Task::StandIn(value) => self.unhashed(value),
            Task::State(object) => self.content(object),
            Task::Members(members) => self.members(members),
            Task::Code(function, first) => self.code(function, first.as_ref(), false),
            Task::Describer(function, first) => self.code(function, Some(first), true),
            Task::Note(words) => {
                self.out.field(b'N', words.as_bytes());
                Ok(())
            }
        }
    }

    fn node_for(&mut self, task: Task<'py>, is_hidden: bool) -> u32 {
        let node = self.graph.nodes.len() as u32;
        let known =
            task.identity().map_or(node, |identity| *self.nodes.entry((is_hidden, identity)).or_insert(node));
        if known == node {
            self.graph.add(Node::default());
            self.waiting.push((Place { node, is_hidden, ..self.here }, task));
        }
        known
    }

    /// Makes the task's node the next part of this one.
    fn link(&mut self, task: Task<'py>) {
        if self.here.is_hidden {
            return self.watch(task);
        }
        let node = self.node_for(task, false);
        self.out.field(b'@', &[]);
        self.graph.node_mut(self.here.node).edges.push(node);
    }

    /// Has the guard cover the task, and the fingerprint not.
    fn watch(&mut self, task: Task<'py>) {
        if self.seen.is_on {
            let node = self.node_for(task, true);
            self.notes.hidden_edges.push((self.here.node, node));
        }
    }

    /// Makes a value the next part of this node.
    fn put(&mut self, value: &Object<'py>) -> PyResult<()> {
        if !scalar::is_small(value) || self.hasher_for(value).is_some() {
            self.link(Task::Value(value.clone()));
        } else if !self.here.is_hidden {
            scalar::write(value, &mut self.out)?;
        }
        Ok(())
    }

    fn put_all(&mut self, values: &[Object<'py>]) -> PyResult<()> {
        self.out.number(values.len());
        values.iter().try_for_each(|value| self.put(value))
    }

    fn put_optional(&mut self, value: Option<Object<'py>>) -> PyResult<()> {
        match value {
            Some(value) => self.put(&value)?,
            None => self.out.field(b'-', &[]),
        }
        Ok(())
    }

    /// Gives the definition that this node is a dependency, whose node is returned unless it is hidden.
    fn depend(&mut self, name: String, kind: DependencyKind, task: Task<'py>) -> PyResult<Option<u32>> {
        if self.here.is_hidden {
            self.watch(task);
            return Ok(None);
        }
        let value = match &task {
            _ if !self.seen.is_on => String::new(),
            Task::Value(value) => report::show(value)?,
            Task::Note(words) => format!("<{words}>"),
            _ => "<object>".into(),
        };
        let is_mutable = matches!(&task, Task::Value(value) if layout::is_unhashable(&value.get_type()));
        let target = self.node_for(task, false);
        // Two names for one list are not two equal lists.
        self.graph.node_mut(target).has_identity |= is_mutable;
        let mut label = Encoder::default();
        // A builtin that is bound to a global of its own name is still the same value.
        let origin = if kind == DependencyKind::Builtin { DependencyKind::Global } else { kind };
        label.field(b'D', origin.as_str().as_bytes());
        label.text(&name);
        let node = Node {
            label: label.finish(),
            edges: [target][..].into(),
            is_dependency: true,
            ..Node::default()
        };
        let node = self.graph.add(node);
        self.graph.node_mut(self.here.node).edges.push(node);
        self.notes.entries.insert(node, Entry { name, kind, value });
        Ok(Some(node))
    }

    /// Something of a library, which counts by name and version.
    fn named(&mut self, release: &Release, name: &str) {
        self.out.field(b'L', release.as_bytes());
        self.out.text(name);
    }

    fn opaque(&mut self, what: impl Into<String>) {
        if !self.here.is_hidden {
            self.notes.opaque.push((self.here.node, what.into()));
        }
    }

    fn unwatched(&mut self, what: impl Into<String>) {
        self.notes.unwatched.push((self.here.node, what.into()));
    }

    fn has_identity(&mut self) {
        self.graph.node_mut(self.here.node).has_identity = true;
    }

    /// Notes that what this node leads to was made by user code just now.
    fn descend_into_stand_in(&mut self) -> PyResult<()> {
        self.here.stand_ins += 1;
        if self.here.stand_ins <= MOST_NESTED_STAND_INS {
            return Ok(());
        }
        let message = format!(
            "hashers, registered wrappers or __reduce__ methods give values nested more than {MOST_NESTED_STAND_INS} deep"
        );
        Err(Exception::LimitExceeded.new_err(self.py, message))
    }

    fn identifier(&self, name: &str) -> Object<'py> {
        PyString::intern(self.py, name).into_any()
    }
}
