//! The manifest of a finished walk.

mod owners;
mod parts;

use ahash::AHashMap;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyFunction, PyInt, PyModule, PyType};

use super::{Object, Task, Walk};
use crate::cpython::classes::{qualname, stored_text};
use crate::graph::NodeId;
use crate::{Dependency, DependencyKind, Manifest, Owner};
use owners::OwnerNumbers;
use parts::PartNotes;

/// What a manifest says about nodes, and the fingerprint does not need.
#[derive(Default)]
pub(super) struct Notes<'py> {
    /// The target's name, and how it is shown.
    pub target: (String, String),
    pub entries: AHashMap<NodeId, Entry>,
    pub owners: AHashMap<NodeId, String>,
    pub parts: PartNotes<'py>,
    /// The line of the read that is being counted, for the dependencies that it gives.
    pub line: Option<u32>,
    /// The live values of dependencies that count only as a note, as an import of a library does.
    pub noted_values: AHashMap<NodeId, Object<'py>>,
    pub opaque: Vec<(NodeId, String)>,
    pub unwatched: Vec<(NodeId, String)>,
    /// From a node to what is watched on its behalf.
    pub hidden_edges: Vec<(NodeId, NodeId)>,
}

pub(super) struct Entry {
    pub name: String,
    pub kind: DependencyKind,
    pub value: String,
    /// Where it is first read.
    pub line: Option<u32>,
}

/// A value as a manifest shows it. Text is never shown, since it may be a secret.
pub(super) fn show(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let is_plain = value.is_none()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyComplex>()
        || value.is_exact_instance_of::<PyInt>() && value.extract::<i128>().is_ok();
    let named = |kind, attribute| format!("<{kind} {}>", stored_text(value, attribute).unwrap_or_default());
    Ok(if is_plain {
        value.repr()?.to_string()
    } else if let Ok(class) = value.cast::<PyType>() {
        format!("<class {}>", qualname(class))
    } else if value.is_instance_of::<PyFunction>() || value.is_instance_of::<pyo3::types::PyCFunction>() {
        named("function", "__qualname__")
    } else if value.is_instance_of::<PyModule>() {
        named("module", "__name__")
    } else {
        format!("<{}>", qualname(&value.get_type()))
    })
}

impl Walk<'_, '_> {
    /// Notes that this node is a definition, to which dependencies belong.
    pub(super) fn begin_definition(&mut self, name: String) {
        self.notes.owners.insert(self.visit.node, name);
    }

    pub fn manifest(&self) -> PyResult<Manifest> {
        self.manifest_and_values().map(|(manifest, _)| manifest)
    }

    /// The manifest, and the live value of each of its dependencies that has one.
    pub fn manifest_and_values(&self) -> PyResult<(Manifest, Vec<Option<Py<PyAny>>>)> {
        let (graph, notes) = (self.key.graph(), &self.notes);
        let shapes = graph.shapes(|node| !node.is_dependency, || self.py.check_signals())?;
        let doubts = self.key.doubted.iter().filter_map(|(node, it)| Some((*node, it.doubt()?.to_owned())));
        let blind_spots: Vec<_> = notes.opaque.iter().cloned().chain(doubts).collect();
        let (opaque, unwatched) = (self.spread(&blind_spots), self.spread(&notes.unwatched));
        let mut numbers = OwnerNumbers::new(self);
        let dependency = |numbers: &mut OwnerNumbers, node, value, entry: &Entry, owner: &str| Dependency {
            name: entry.name.clone(),
            owner: owner.to_owned(),
            kind: entry.kind,
            value: entry.value.clone(),
            digest: shapes[value as usize],
            opaque: opaque.get(&node).map(|&what| what.to_owned()),
            unwatched: unwatched.get(&node).map(|&what| what.to_owned()),
            enters: numbers.number_within(value),
            line: entry.line,
        };
        let (name, value) = notes.target.clone();
        let target = Entry { name, kind: DependencyKind::Target, value, line: None };
        let target = dependency(&mut numbers, 0, 0, &target, &target.name);
        let (mut dependencies, mut owners, mut value_nodes) = (Vec::new(), Vec::new(), vec![0]);
        while let Some(owner) = numbers.waiting.pop_front() {
            self.py.check_signals()?;
            let (name, start) = (notes.owners[&owner].clone(), dependencies.len());
            let (file, line) = self.location_of(owner)?;
            for (&node, entry) in graph.edges(owner).iter().filter_map(|it| notes.entries.get_key_value(it)) {
                let value = graph.edges(node)[0];
                let listed = dependency(&mut numbers, node, value, entry, &name);
                dependencies.push(Dependency { line: listed.line.or(line), ..listed });
                value_nodes.push(value);
            }
            let reads = start..dependencies.len();
            owners.push(Owner { name, digest: graph.node(owner).label, reads, file, line });
        }
        let contents = notes.parts.contents(&value_nodes, &shapes)?;
        let values = value_nodes[1..].iter().map(|&node| match self.tasks.get(node)? {
            Task::Value(value) | Task::StandIn(value) | Task::State(value) => Some(value.clone().unbind()),
            _ => notes.noted_values.get(&node).map(|value| value.clone().unbind()),
        });
        let (fingerprint, python) = (self.fingerprint()?, self.python());
        Ok((Manifest { fingerprint, python, target, dependencies, owners, contents }, values.collect()))
    }

    /// Carries each remark up to the nearest dependencies that lead to its node.
    fn spread<'n>(&self, remarks: &'n [(NodeId, String)]) -> AHashMap<NodeId, &'n str> {
        let mut reached = AHashMap::new();
        if remarks.is_empty() {
            return reached;
        }
        let graph = self.key.graph();
        let mut parents = vec![smallvec::SmallVec::<[u32; 4]>::new(); graph.len()];
        for parent in 0..graph.len() as u32 {
            graph.edges(parent).iter().for_each(|&child| parents[child as usize].push(parent));
        }
        // A function that is only guarded passes nothing up. If it is in the key too, it is listed there.
        let hidden =
            self.notes.hidden_edges.iter().filter(|(parent, _)| !self.notes.owners.contains_key(parent));
        hidden.for_each(|&(parent, child)| parents[child as usize].push(parent));
        for (node, what) in remarks {
            let mut waiting = vec![*node];
            while let Some(node) = waiting.pop() {
                if !reached.contains_key(&node) {
                    reached.insert(node, what.as_str());
                    waiting.extend(parents[node as usize].iter().filter(|_| !graph.node(node).is_dependency));
                }
            }
        }
        reached
    }
}
