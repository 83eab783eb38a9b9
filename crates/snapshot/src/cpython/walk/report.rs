//! The manifest of a finished walk.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyFunction, PyInt, PyModule, PyType};

use super::Walk;
use crate::cpython::classes::{qualname, stored_text};
use crate::{Dependency, DependencyKind, Manifest, Owner};

/// What a manifest says about nodes, and the fingerprint does not need.
#[derive(Default)]
pub(super) struct Notes {
    /// Its name, and how it is shown.
    pub target: (String, String),
    pub entries: AHashMap<u32, Entry>,
    pub owners: AHashMap<u32, String>,
    pub opaque: Vec<(u32, String)>,
    pub unwatched: Vec<(u32, String)>,
    /// From a node to what is watched on its behalf.
    pub hidden_edges: Vec<(u32, u32)>,
}

pub(super) struct Entry {
    pub name: String,
    pub kind: DependencyKind,
    pub value: String,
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
        let (graph, notes) = (self.key.graph(), &self.notes);
        let shapes = graph.shapes(|node| !node.is_dependency, || self.py.check_signals())?;
        let (opaque, unwatched) = (self.spread(&notes.opaque), self.spread(&notes.unwatched));
        let mut owners = Owners {
            walk: self,
            places: AHashMap::new(),
            waiting: VecDeque::new(),
            entered: AHashMap::new(),
            passed: AHashSet::new(),
        };
        let dependency = |owners: &mut Owners, node, value, entry: &Entry, owner: &str| Dependency {
            name: entry.name.clone(),
            owner: owner.to_owned(),
            kind: entry.kind,
            value: entry.value.clone(),
            digest: shapes[value as usize],
            opaque: opaque.get(&node).map(|&what| what.to_owned()),
            unwatched: unwatched.get(&node).map(|&what| what.to_owned()),
            enters: owners.within(value),
            line: None,
        };
        let (name, value) = notes.target.clone();
        let target = Entry { name, kind: DependencyKind::Target, value };
        let mut manifest = Manifest {
            fingerprint: self.fingerprint()?,
            python: self.python(),
            target: dependency(&mut owners, 0, 0, &target, &target.name),
            dependencies: Vec::new(),
            owners: Vec::new(),
            contents: Vec::new(),
        };
        while let Some(owner) = owners.waiting.pop_front() {
            let (name, start) = (&notes.owners[&owner], manifest.dependencies.len());
            for (node, entry) in
                graph.edges(owner).iter().filter_map(|node| notes.entries.get_key_value(node))
            {
                manifest.dependencies.push(dependency(
                    &mut owners,
                    *node,
                    graph.edges(*node)[0],
                    entry,
                    name,
                ));
            }
            let reads = start..manifest.dependencies.len();
            manifest.owners.push(Owner {
                name: name.clone(),
                digest: graph.node(owner).label,
                reads,
                file: None,
                line: None,
            });
        }
        Ok(manifest)
    }

    /// Carries each remark up to the nearest dependencies that lead to its node.
    fn spread<'n>(&self, remarks: &'n [(u32, String)]) -> AHashMap<u32, &'n str> {
        let mut reached = AHashMap::new();
        if remarks.is_empty() {
            return reached;
        }
        let graph = self.key.graph();
        let mut parents = vec![smallvec::SmallVec::<[u32; 4]>::new(); graph.len()];
        for parent in 0..graph.len() as u32 {
            graph.edges(parent).iter().for_each(|&child| parents[child as usize].push(parent));
        }
        // What a hidden function reads is listed with its visible twin, or else does not count.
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

/// Numbers the owners as they are met.
struct Owners<'w, 'a, 'py> {
    walk: &'w Walk<'a, 'py>,
    places: AHashMap<u32, usize>,
    waiting: VecDeque<u32>,
    entered: AHashMap<u32, Vec<usize>>,
    /// The nodes whose parts have been searched. Searching each once keeps the cost linear.
    passed: AHashSet<u32>,
}

/// A value with more owners than this has them listed for its first dependency only.
const MOST_REPEATED: usize = 64;

impl Owners<'_, '_, '_> {
    /// The owners in a value, not counting those that their dependencies lead to.
    fn within(&mut self, value: u32) -> Vec<usize> {
        if let Some(known) = self.entered.get(&value) {
            return known.clone();
        }
        let graph = self.walk.key.graph();
        let parts = |node| graph.edges(node).iter().rev().filter(|&&part| !graph.node(part).is_dependency);
        let (mut found, mut waiting) = (Vec::new(), vec![value]);
        while let Some(node) = waiting.pop() {
            if self.walk.notes.owners.contains_key(&node) {
                let next = self.places.len();
                let place = *self.places.entry(node).or_insert_with(|| {
                    self.waiting.push_back(node);
                    next
                });
                found.push(place);
            }
            if self.passed.insert(node) || node == value {
                waiting.extend(parts(node).filter(|&&part| part != value));
            }
        }
        found.sort_unstable();
        found.dedup();
        self.entered.insert(value, if found.len() <= MOST_REPEATED { found.clone() } else { Vec::new() });
        found
    }
}
