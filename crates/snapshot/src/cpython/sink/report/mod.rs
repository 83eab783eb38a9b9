//! What a manifest says about nodes, and the fingerprint does not need.

mod owners;
mod parts;

use ahash::AHashMap;
use livescope_digest::{Fingerprint, Graph, NodeId};
use livescope_manifest::{Dependency, DependencyKind, Manifest, Owner};
use livescope_namespace::cpython::stored_text;
use livescope_runtime::class::qualname;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCFunction, PyComplex, PyFloat, PyFunction, PyInt, PyModule, PyType};
use smallvec::SmallVec;

use super::{Task, Tasks};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use owners::{OwnerNumbers, location_of};
use parts::PartNotes;

#[derive(Default)]
pub(super) struct Report<'py> {
    /// The target's name, and how it is shown.
    target: (String, String),
    listings: AHashMap<NodeId, Listing>,
    owners: AHashMap<NodeId, String>,
    pub parts: PartNotes<'py>,
    /// The line of the read that is being keyed, for the dependencies that it gives.
    pub line: Option<u32>,
    /// By dependency, for those that are keyed only as a note.
    pub live_values: AHashMap<NodeId, Object<'py>>,
    pub unwatched: Vec<(NodeId, String)>,
}

/// How one dependency is listed.
struct Listing {
    name: String,
    kind: DependencyKind,
    value: String,
    /// Where it is first read.
    line: Option<u32>,
}

/// A value as a manifest shows it. Text is never shown, since it may be a secret.
fn show(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let is_plain = value.is_none()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyComplex>()
        || value.is_exact_instance_of::<PyInt>() && value.extract::<i128>().is_ok();
    let named = |kind, attribute| format!("<{kind} {}>", stored_text(value, attribute).unwrap_or_default());
    Ok(if is_plain {
        // Not `to_string`, which calls `str` and would swallow a Ctrl-C that arrives there.
        value.repr()?.to_str()?.to_owned()
    } else if let Ok(class) = value.cast::<PyType>() {
        format!("<class {}>", qualname(class))
    } else if value.is_instance_of::<PyFunction>() || value.is_instance_of::<PyCFunction>() {
        named("function", "__qualname__")
    } else if value.is_instance_of::<PyModule>() {
        named("module", "__name__")
    } else {
        format!("<{}>", qualname(&value.get_type()))
    })
}

/// What a definition is called. Any other object goes by its class.
fn name_of(object: &Object<'_>) -> String {
    let own_name = match object.cast::<PyType>() {
        Ok(class) => Some(qualname(class)),
        Err(_) => {
            stored_text(object, if object.is_instance_of::<PyModule>() { "__name__" } else { "__qualname__" })
        }
    };
    own_name.unwrap_or_else(|| qualname(&object.get_type()))
}

pub(super) fn python_version(py: Python<'_>) -> String {
    let version = py.version_info();
    format!("{}.{}", version.major, version.minor)
}

impl<'py> Report<'py> {
    pub fn new(target: &Object<'py>) -> Self {
        let mut report = Self::default();
        report.parts.list(0, target);
        report
    }

    pub fn name_target(&mut self, definition: &Object<'py>) -> PyResult<()> {
        self.target = (name_of(definition), show(definition)?);
        Ok(())
    }

    pub fn begin_task(&mut self, node: NodeId) {
        self.line = None;
        self.parts.begin_task(node);
    }

    pub fn add_owner(&mut self, tasks: &Tasks<'py>, node: NodeId) {
        self.owners.entry(node).or_insert_with(|| match tasks.get(node) {
            Some(Task::Target(_)) | None => self.target.0.clone(),
            Some(Task::Globals(_)) => "globals()".into(),
            Some(task) => task.object().map(name_of).unwrap_or_default(),
        });
    }

    pub fn add_dependency(
        &mut self,
        tasks: &Tasks<'py>,
        [owner, node, value]: [NodeId; 3],
        name: String,
        kind: DependencyKind,
    ) -> PyResult<()> {
        self.add_owner(tasks, owner);
        let shown = match tasks.get(value) {
            Some(Task::Value(object) | Task::Copy(object)) => {
                self.parts.list(value, object);
                show(object)?
            }
            Some(Task::Note(words)) => format!("<{words}>"),
            _ => "<object>".into(),
        };
        self.listings.insert(node, Listing { name, kind, value: shown, line: self.line });
        Ok(())
    }

    /// The manifest, and the live value of each of its dependencies that has one.
    pub fn manifest(
        &self,
        py: Python<'py>,
        tasks: &Tasks<'py>,
        graph: &Graph,
        opaque: &[(NodeId, Opaque)],
        fingerprint: Fingerprint,
    ) -> PyResult<(Manifest, Vec<Option<Py<PyAny>>>)> {
        let shapes = graph.shapes(|node| !node.is_dependency, || py.check_signals())?;
        let opaque = self.spread(graph, opaque.iter().map(|(node, opaque)| (*node, &*opaque.reason)));
        let unwatched = self.spread(graph, self.unwatched.iter().map(|(node, what)| (*node, &**what)));
        let mut numbers = OwnerNumbers::new(graph, &self.owners);
        let dependency =
            |numbers: &mut OwnerNumbers, node, value, listing: &Listing, owner: &str| Dependency {
                name: listing.name.clone(),
                owner: owner.to_owned(),
                kind: listing.kind,
                value: listing.value.clone(),
                digest: shapes[value as usize],
                opaque: opaque.get(&node).map(|&what| what.to_owned()),
                unwatched: unwatched.get(&node).map(|&what| what.to_owned()),
                enters: numbers.number_within(value),
                line: listing.line,
            };
        let (name, value) = self.target.clone();
        let target = Listing { name, kind: DependencyKind::Target, value, line: None };
        let target = dependency(&mut numbers, 0, 0, &target, &target.name);
        let (mut dependencies, mut owners, mut value_nodes, mut values) =
            (Vec::new(), Vec::new(), vec![0], Vec::new());
        while let Some(owner) = numbers.waiting.pop_front() {
            py.check_signals()?;
            let (name, start) = (self.owners[&owner].clone(), dependencies.len());
            let (file, line) = location_of(tasks.get(owner))?;
            for (&node, listing) in graph.edges(owner).iter().filter_map(|it| self.listings.get_key_value(it))
            {
                let value = graph.edges(node)[0];
                let listed = dependency(&mut numbers, node, value, listing, &name);
                dependencies.push(Dependency { line: listed.line.or(line), ..listed });
                value_nodes.push(value);
                values.push(tasks.value(value).or(self.live_values.get(&node)).map(|it| it.clone().unbind()));
            }
            let reads = start..dependencies.len();
            owners.push(Owner { name, digest: graph.node(owner).label, reads, file, line });
        }
        let (python, contents) = (python_version(py), self.parts.contents(&value_nodes, &shapes)?);
        Ok((Manifest { fingerprint, python, target, dependencies, owners, contents }, values))
    }

    /// Carries each remark up to the nearest dependencies that lead to its node.
    fn spread<'r>(
        &self,
        graph: &Graph,
        remarks: impl ExactSizeIterator<Item = (NodeId, &'r str)>,
    ) -> AHashMap<NodeId, &'r str> {
        let mut reached = AHashMap::new();
        if remarks.len() == 0 {
            return reached;
        }
        let mut parents = vec![SmallVec::<[NodeId; 4]>::new(); graph.node_count()];
        for parent in 0..graph.node_count() as NodeId {
            for &child in graph.edges(parent) {
                parents[child as usize].push(parent);
            }
        }
        for (node, what) in remarks {
            let mut waiting = vec![node];
            while let Some(node) = waiting.pop() {
                if !reached.contains_key(&node) {
                    reached.insert(node, what);
                    waiting.extend(parents[node as usize].iter().filter(|_| !graph.node(node).is_dependency));
                }
            }
        }
        reached
    }
}
