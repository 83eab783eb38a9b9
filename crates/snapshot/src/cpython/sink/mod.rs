//! Where a running task says what it has found: fields, parts, dependencies, and what it cannot see.

mod key;
mod report;
mod tasks;

use std::ops::{Deref, DerefMut};

use livescope_digest::{Fingerprint, NodeId, Tag};
use livescope_installed::Release;
use livescope_manifest::{DependencyKind, Manifest};
use livescope_namespace::cpython::identifier;
use livescope_runtime::buffer::Buffer;
use livescope_runtime::{Exception, class};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet};

use super::blind::Opaque;
use super::deferred::Deferred;
use super::hashers::Hashers;
use super::walk::Request;
use super::{Object, Options, scalar};
use key::KeyWriter;
use report::Report;
use tasks::Visit;
pub(super) use tasks::{Copies, Task, Tasks};

/// `__reduce__` or a hasher may make a new object each time, for ever.
const MAX_NESTED_STAND_INS: u32 = 100_000;

/// Where in a container or instance a part is.
#[derive(Clone, Copy)]
pub(super) enum PartName<'a, 'py> {
    Attribute(&'a Object<'py>),
    Key(&'a Object<'py>),
    Index(usize),
}

/// Builds the key and, if one is wanted, the manifest. It dereferences to the writer of the current node's fields.
pub(super) struct Sink<'a, 'py> {
    py: Python<'py>,
    pub tasks: Tasks<'py>,
    pub hashers: Hashers<'a, 'py>,
    /// While a task is only guarded, this is one that nothing reads: the key must not depend on such a task.
    pub deferred: Box<Deferred<'py>>,
    keyed_deferred: Option<Box<Deferred<'py>>>,
    visit: Visit,
    key: KeyWriter,
    report: Option<Report<'py>>,
    opaque: Vec<(NodeId, Opaque)>,
}

impl Deref for Sink<'_, '_> {
    type Target = KeyWriter;

    fn deref(&self) -> &KeyWriter {
        &self.key
    }
}

impl DerefMut for Sink<'_, '_> {
    fn deref_mut(&mut self) -> &mut KeyWriter {
        &mut self.key
    }
}

/// Moving from node to node.
impl<'a, 'py> Sink<'a, 'py> {
    pub fn new(root: Task<'py>, options: &'a Options, request: Request) -> Self {
        let target = root.object().expect("a walk starts from an object");
        let (py, report) = (target.py(), request.has_manifest.then(|| Report::new(target)));
        let visit = Visit {
            node: 0,
            is_keyed: true,
            is_guarded: request.has_guard,
            copies: Copies::None,
            stand_in_depth: 0,
        };
        let mut tasks = Tasks::new(request.has_guard);
        tasks.add(root, visit);
        let (deferred, keyed_deferred, key, opaque) = Default::default();
        Self {
            py,
            tasks,
            hashers: Hashers::new(&options.hashers),
            deferred,
            keyed_deferred,
            visit,
            key,
            report,
            opaque,
        }
    }

    /// Finishes the current node, and opens that of the next task.
    pub fn next_task(&mut self) -> PyResult<Option<Task<'py>>> {
        self.py.check_signals()?;
        let Some((mut visit, task)) = self.tasks.next() else {
            self.reopen(0);
            return Ok(None);
        };
        if task.definition().is_some() {
            visit.copies = Copies::None;
        }
        self.enter(visit, false);
        Ok(Some(task))
    }

    /// Goes back to a finished node, to give it more dependencies.
    pub fn reopen(&mut self, node: NodeId) {
        let is_guarded = self.tasks.is_guarded(node);
        self.enter(Visit { node, is_keyed: true, is_guarded, copies: Copies::None, stand_in_depth: 0 }, true);
    }

    fn enter(&mut self, visit: Visit, is_reopened: bool) {
        if visit.is_keyed {
            if let Some(keyed) = self.keyed_deferred.take() {
                self.deferred = keyed;
            }
        } else if self.keyed_deferred.is_none() {
            self.keyed_deferred = Some(std::mem::take(&mut self.deferred));
        }
        self.visit = visit;
        self.key.switch_to(visit.is_keyed.then_some(visit.node), is_reopened);
        if let Some(report) = &mut self.report {
            report.begin_task(visit.node);
        }
    }

    /// Ends the walk. What is opaque only inside machinery, or anywhere if `is_all_machinery`, is merely unwatched.
    pub fn finish(&mut self, is_all_machinery: bool) {
        self.key.switch_to(None, false);
        self.key.graph.node_mut(self.tasks.len() as NodeId - 1);
        if self.opaque.is_empty() {
            return;
        }
        let mut is_outside = vec![false; self.tasks.len()];
        let mut waiting = if is_all_machinery { Vec::new() } else { vec![0] };
        while let Some(node) = waiting.pop() {
            if !matches!(self.tasks.get(node), Some(Task::Machinery(_))) && !is_outside[node as usize] {
                is_outside[node as usize] = true;
                waiting.extend(self.key.graph.edges(node));
            }
        }
        let harmless = self.opaque.extract_if(.., |(node, _)| !is_outside[*node as usize]);
        let harmless: Vec<_> = harmless.map(|(node, opaque)| (node, opaque.reason)).collect();
        if let Some(report) = &mut self.report {
            report.unwatched.extend(harmless);
        }
    }

    pub fn node(&self) -> NodeId {
        self.visit.node
    }

    pub fn is_guarded(&self) -> bool {
        self.visit.is_guarded
    }

    /// The parts that follow are keyed, and not guarded.
    pub fn stop_guarding(&mut self) {
        self.visit.is_guarded = false;
    }

    pub fn is_blind(&self) -> bool {
        !self.opaque.is_empty()
    }

    pub fn fingerprint(&self) -> PyResult<Fingerprint> {
        self.key.graph.fingerprint(&report::python_version(self.py), || self.py.check_signals())
    }

    pub fn manifest(&self, fingerprint: Fingerprint) -> PyResult<(Manifest, Vec<Option<Py<PyAny>>>)> {
        let report = self.report.as_ref().expect("the request asked for a manifest");
        report.manifest(self.py, &self.tasks, &self.key.graph, &self.opaque, fingerprint)
    }
}

/// What a node holds.
impl<'py> Sink<'_, 'py> {
    /// Makes the task's node the next part of this one.
    pub fn link(&mut self, task: Task<'py>) -> Option<NodeId> {
        if !self.visit.is_keyed {
            self.watch(task);
            return None;
        }
        let node = self.tasks.add(task, self.visit)?;
        self.key.edge(node);
        match (self.tasks.get(node), &mut self.report) {
            (Some(Task::StandIn(value) | Task::State(value)), Some(report)) => {
                report.parts.look_through(node, value)
            }
            (Some(Task::Value(value)), Some(report)) if self.visit.node == 0 => {
                report.parts.look_through(node, value)
            }
            _ => {}
        }
        Some(node)
    }

    /// Has the guard cover the task, and the key not.
    pub fn watch(&mut self, task: Task<'py>) {
        self.tasks.add(task, Visit { is_keyed: false, ..self.visit });
    }

    /// Whether the value is written in place, and has no node of its own.
    pub fn is_inline(&self, value: &Object<'py>) -> bool {
        scalar::is_small(value) && self.hashers.of(value).is_none()
    }

    /// Makes a value the next part of this node.
    pub fn put(&mut self, value: &Object<'py>) -> PyResult<()> {
        self.put_named(None, None, value)
    }

    pub fn put_optional(&mut self, value: Option<Object<'py>>) -> PyResult<()> {
        match value {
            Some(value) => self.put(&value)?,
            None => self.key.tag(Tag::Empty),
        }
        Ok(())
    }

    /// As `put_optional`, for a part that changes call `.name`. The name is no part of the key.
    pub fn put_as(&mut self, name: &str, value: Option<Object<'py>>) -> PyResult<()> {
        match value {
            Some(value) if self.report.is_some() => {
                self.put_named(Some(PartName::Attribute(&identifier(self.py, name))), None, &value)
            }
            value => self.put_optional(value),
        }
    }

    /// Makes an attribute or item the next part of this node, after its name or key.
    pub fn put_part(&mut self, name: PartName<'_, 'py>, value: &Object<'py>) -> PyResult<()> {
        let mut key_node = None;
        match name {
            // No hasher applies to an attribute's name.
            PartName::Attribute(name) if scalar::is_small(name) => self.key.scalar(name)?,
            PartName::Attribute(key) | PartName::Key(key) => key_node = self.write(key)?,
            PartName::Index(_) => {}
        }
        self.put_named(Some(name), key_node, value)
    }

    pub fn put_all(&mut self, values: &[Object<'py>]) -> PyResult<()> {
        self.key.number(values.len());
        values.iter().enumerate().try_for_each(|(index, value)| self.put_part(PartName::Index(index), value))
    }

    /// `entries` has names or keys, and values, by turns.
    pub fn put_pairs<'e>(
        &mut self,
        entries: &'e [Object<'py>],
        name: fn(&'e Object<'py>) -> PartName<'e, 'py>,
    ) -> PyResult<()> {
        self.key.number(entries.len());
        entries.chunks_exact(2).try_for_each(|pair| self.put_part(name(&pair[0]), &pair[1]))
    }

    #[inline]
    fn put_named(
        &mut self,
        name: Option<PartName<'_, 'py>>,
        key_node: Option<NodeId>,
        value: &Object<'py>,
    ) -> PyResult<()> {
        let node = self.write(value)?;
        if let Some(report) = &mut self.report {
            report.parts.add(name, key_node, value, node);
        }
        Ok(())
    }

    /// Writes a scalar or an edge, and gives the value's node if it has one.
    fn write(&mut self, value: &Object<'py>) -> PyResult<Option<NodeId>> {
        self.py.check_signals()?;
        if self.is_inline(value) {
            return self.key.scalar(value).map(|()| None);
        }
        let is_container = || {
            value.is_exact_instance_of::<PyList>()
                || value.is_exact_instance_of::<PyDict>()
                || value.is_exact_instance_of::<PySet>()
        };
        let is_copy = self.visit.copies != Copies::None && class::exports_buffer(&value.get_type())
            || self.visit.copies == Copies::ArraysAndContainers && is_container();
        Ok(self.link(if is_copy { Task::Copy(value.clone()) } else { Task::Value(value.clone()) }))
    }

    /// Says which of the parts that follow are visited as copies.
    pub fn set_copies(&mut self, copies: Copies) {
        self.visit.copies = copies;
    }

    fn is_copy(&self) -> bool {
        matches!(self.tasks.get(self.visit.node), Some(Task::Copy(_)))
    }

    /// Makes meeting this node twice differ from meeting it and an equal one.
    pub fn give_identity(&mut self) {
        if !self.is_copy() {
            self.key.mark_identity();
        }
    }

    /// Something of a library, which is keyed by name and version.
    pub fn library_name(&mut self, release: &Release, name: &str) {
        if let Some(doubt) = release.doubt() {
            self.cannot_see(Opaque::new(doubt));
        }
        self.deferred.libraries.note_name(name);
        self.key.field(Tag::Library, release.as_bytes());
        self.key.text(name);
    }

    /// Notes the shape of the buffer that this node holds, and where it lies. Where a stand-in lies is an accident.
    pub fn note_buffer(&mut self, buffer: &Buffer<'py>) {
        if self.visit.stand_in_depth == 0 && !self.is_copy() {
            self.deferred.memories.note(self.visit.node, buffer);
        }
        if let Some(report) = &mut self.report {
            report.parts.add_buffer(buffer);
        }
    }

    /// Notes that this node holds parts without names, as a set does.
    pub fn note_unnamed_parts(&mut self, count: usize) {
        if let Some(report) = &mut self.report {
            report.parts.add_unnamed(count);
        }
    }

    /// Notes that the parts which follow were made by running code just now. `state` is what `__getstate__` gave.
    pub fn begin_stand_in(&mut self, state: Option<&Object<'py>>) -> PyResult<()> {
        self.visit.stand_in_depth += 1;
        if let Some(report) = &mut self.report {
            report.parts.begin_stand_in(state);
        }
        if self.visit.stand_in_depth <= MAX_NESTED_STAND_INS {
            return Ok(());
        }
        let message = format!(
            "hashers, registered wrappers or __reduce__ methods give values nested more than {MAX_NESTED_STAND_INS} deep"
        );
        Err(Exception::LimitExceeded.new_err(self.py, message))
    }

    /// Says that the key cannot describe all of this node.
    pub fn cannot_see(&mut self, opaque: Opaque) {
        if self.visit.is_keyed {
            self.opaque.push((self.visit.node, opaque));
        }
    }

    /// Says that something in this node can change without the key or the guard noticing.
    pub fn cannot_watch(&mut self, what: impl Into<String>) {
        if let Some(report) = self.report.as_mut().filter(|_| self.visit.is_keyed) {
            report.unwatched.push((self.visit.node, what.into()));
        }
    }
}

/// What a definition reads.
impl<'py> Sink<'_, 'py> {
    /// Records that this node depends on `name`, and gives the dependency's node.
    pub fn depend(
        &mut self,
        name: String,
        kind: DependencyKind,
        task: Task<'py>,
    ) -> PyResult<Option<NodeId>> {
        self.depend_listed(name, None, kind, task)
    }

    /// The same for a member of a class or module. The manifest lists it as `prefix.name`.
    pub fn depend_on_member(
        &mut self,
        prefix: Option<&str>,
        name: String,
        task: Task<'py>,
    ) -> PyResult<Option<NodeId>> {
        self.depend_listed(name, prefix, DependencyKind::Member, task)
    }

    fn depend_listed(
        &mut self,
        name: String,
        prefix: Option<&str>,
        kind: DependencyKind,
        task: Task<'py>,
    ) -> PyResult<Option<NodeId>> {
        if !self.visit.is_keyed {
            self.watch(task);
            return Ok(None);
        }
        let Some(value) = self.tasks.add(task, Visit { copies: Copies::None, ..self.visit }) else {
            return Ok(None);
        };
        let node = self.tasks.reserve();
        self.key.dependency(node, &name, kind, value);
        if let Some(report) = &mut self.report {
            let name = prefix.map(|prefix| format!("{prefix}.{name}")).unwrap_or(name);
            report.add_dependency(&self.tasks, [self.visit.node, node, value], name, kind)?;
        }
        Ok(Some(node))
    }

    /// Records this node's access, with these numbers, to a holder that may be written.
    pub fn link_holder(&mut self, numbers: &[usize], holder: NodeId) {
        self.key.access(self.tasks.reserve(), numbers, holder);
    }

    /// A new node that stands for nothing but an identity.
    pub fn new_holder(&mut self) -> NodeId {
        let node = self.tasks.reserve();
        self.key.holder(node);
        node
    }

    /// Says that this node is a function's code, a class or a module, which the manifest lists as an owner.
    pub fn begin_definition(&mut self) {
        if let Some(report) = self.report.as_mut().filter(|_| self.visit.is_keyed) {
            report.add_owner(&self.tasks, self.visit.node);
        }
    }

    /// Says which function, class or value the manifest names as its target.
    pub fn name_target(&mut self, definition: &Object<'py>) -> PyResult<()> {
        self.report.as_mut().map_or(Ok(()), |report| report.name_target(definition))
    }

    /// Says on which line the dependencies that follow are first read.
    pub fn set_line(&mut self, line: impl FnOnce() -> Option<u32>) {
        if let Some(report) = &mut self.report {
            report.line = line();
        }
    }

    /// Gives a live value to a dependency that is keyed only as a note, as an import of a library is.
    pub fn set_live_value(&mut self, dependency: Option<NodeId>, value: &Object<'py>) {
        if let (Some(node), Some(report)) = (dependency, &mut self.report) {
            report.live_values.insert(node, value.clone());
        }
    }
}
