//! What a running task can say: that it has a part or a dependency, or that it cannot see something.

use livescope_runtime::Exception;
use pyo3::prelude::*;

use super::report::{self, Entry};
use super::values::scalar;
use super::{Coverage, Object, Task, Walk};
use crate::DependencyKind;
use crate::cpython::classes::{qualname, stored_text};
use crate::graph::NodeId;
use crate::tag::Tag;

/// `__reduce__` or a hasher may make a new object each time, for ever.
const MOST_NESTED_STAND_INS: u32 = 100_000;

/// Where in a container or instance a part is.
#[derive(Clone, Copy)]
pub(crate) enum PartName<'a, 'py> {
    Attribute(&'a Object<'py>),
    Key(&'a Object<'py>),
    Index(usize),
}

impl<'py> Walk<'_, 'py> {
    /// Makes the task's node the next part of this one. Gives that node, unless it is only guarded.
    pub(super) fn link(&mut self, task: Task<'py>) -> Option<NodeId> {
        if !self.key.is_on() {
            self.watch(task);
            return None;
        }
        let node = self.tasks.add(task, Coverage::KeyAndGuard, self.visit.stand_in_depth);
        self.key.edge(node);
        match self.tasks.get(node) {
            Some(Task::StandIn(value) | Task::State(value)) => self.notes.parts.look_through(node, value),
            Some(Task::Value(value)) if self.visit.node == 0 => self.notes.parts.look_through(node, value),
            _ => {}
        }
        Some(node)
    }

    /// Has the guard cover the task, and the fingerprint not.
    pub(super) fn watch(&mut self, task: Task<'py>) {
        if self.guard.is_on {
            let node = self.tasks.add(task, Coverage::GuardOnly, self.visit.stand_in_depth);
            self.notes.hidden_edges.push((self.visit.node, node));
        }
    }

    /// Whether the value is written in place, and has no node of its own.
    pub(super) fn is_inline(&self, value: &Object<'py>) -> bool {
        scalar::is_small(value) && self.hasher_for(value).is_none()
    }

    /// Makes a value the next part of this node.
    pub(super) fn put(&mut self, value: &Object<'py>) -> PyResult<()> {
        let node = self.put_node(value)?;
        self.notes.parts.add(None, None, value, node);
        Ok(())
    }

    /// As `put`, for a part that changes call `.name`. The name is no part of the key.
    pub(super) fn put_as(&mut self, name: &str, value: Option<Object<'py>>) -> PyResult<()> {
        let Some(value) = value else { return self.put_optional(None) };
        let node = self.put_node(&value)?;
        if self.guard.is_on {
            self.notes.parts.add(Some(PartName::Attribute(&self.identifier(name))), None, &value, node);
        }
        Ok(())
    }

    /// As `put`, and gives the value's node if it has one.
    fn put_node(&mut self, value: &Object<'py>) -> PyResult<Option<NodeId>> {
        self.py.check_signals()?;
        if self.is_inline(value) {
            return self.key.scalar(value).map(|()| None);
        }
        Ok(self.link(Task::Value(value.clone())))
    }

    /// Makes an attribute or item the next part of this node, after its name or key.
    pub(super) fn put_part(&mut self, name: PartName<'_, 'py>, value: &Object<'py>) -> PyResult<()> {
        let mut key_node = None;
        match name {
            // No hasher applies to an attribute's name.
            PartName::Attribute(name) if scalar::is_small(name) => self.key.scalar(name)?,
            PartName::Attribute(key) | PartName::Key(key) => key_node = self.put_node(key)?,
            PartName::Index(_) => {}
        }
        let node = self.put_node(value)?;
        self.notes.parts.add(Some(name), key_node, value, node);
        Ok(())
    }

    pub(super) fn put_all(&mut self, values: &[Object<'py>]) -> PyResult<()> {
        self.key.number(values.len());
        values.iter().enumerate().try_for_each(|(index, value)| self.put_part(PartName::Index(index), value))
    }

    /// `entries` has names or keys, and values, by turns.
    pub(super) fn put_pairs<'e>(
        &mut self,
        entries: &'e [Object<'py>],
        name: fn(&'e Object<'py>) -> PartName<'e, 'py>,
    ) -> PyResult<()> {
        self.key.number(entries.len());
        entries.chunks_exact(2).try_for_each(|pair| self.put_part(name(&pair[0]), &pair[1]))
    }

    pub(super) fn put_optional(&mut self, value: Option<Object<'py>>) -> PyResult<()> {
        match value {
            Some(value) => self.put(&value)?,
            None => self.key.tag(Tag::Empty),
        }
        Ok(())
    }

    /// Records that the current definition depends on `name`. Returns `None` if it is only guarded.
    pub(super) fn depend(
        &mut self,
        name: String,
        kind: DependencyKind,
        task: Task<'py>,
    ) -> PyResult<Option<NodeId>> {
        if !self.key.is_on() {
            self.watch(task);
            return Ok(None);
        }
        let shown = match &task {
            _ if !self.guard.is_on => None,
            Task::Value(value) => Some(report::show(value)?),
            Task::Note(words) => Some(format!("<{words}>")),
            _ => Some("<object>".into()),
        };
        let value = self.tasks.add(task, Coverage::KeyAndGuard, self.visit.stand_in_depth);
        let node = self.tasks.reserve();
        self.key.dependency(node, &name, kind, value);
        if let Some(shown) = shown {
            if let Some(Task::Value(object)) = self.tasks.get(value) {
                self.notes.parts.list(value, object);
            }
            self.notes.entries.insert(node, Entry { name, kind, value: shown, line: self.notes.line });
        }
        Ok(Some(node))
    }

    /// As `depend`, for a task that need not be a definition. The manifest lists it under the value's name.
    pub(super) fn depend_as_value(
        &mut self,
        name: String,
        kind: DependencyKind,
        task: Task<'py>,
    ) -> PyResult<()> {
        if self.key.is_on() && !self.notes.owners.contains_key(&self.visit.node) {
            let owner = self.tasks.object(self.visit.node).map(|value| {
                stored_text(value, "__qualname__").unwrap_or_else(|| qualname(&value.get_type()))
            });
            self.begin_definition(owner.unwrap_or_else(|| self.notes.target.0.clone()));
        }
        self.depend(name, kind, task).map(drop)
    }

    /// Has the manifest show a dependency under a longer name than the one in the key.
    pub(super) fn list_as(&mut self, dependency: Option<NodeId>, name: String) {
        if let Some(entry) = dependency.and_then(|node| self.notes.entries.get_mut(&node)) {
            entry.name = name;
        }
    }

    /// Records that the fingerprint cannot see all of this node.
    pub(super) fn opaque(&mut self, what: impl Into<String>) {
        if self.key.is_on() {
            self.notes.opaque.push((self.visit.node, what.into()));
        }
    }

    /// Records that the guard cannot see all of this node.
    pub(super) fn unwatched(&mut self, what: impl Into<String>) {
        if self.guard.is_on {
            self.notes.unwatched.push((self.visit.node, what.into()));
        }
    }

    /// Records that the parts which follow were made by user code just now.
    pub(super) fn descend_into_stand_in(&mut self) -> PyResult<()> {
        self.visit.stand_in_depth += 1;
        self.notes.parts.begin_stand_in();
        if self.visit.stand_in_depth <= MOST_NESTED_STAND_INS {
            return Ok(());
        }
        let message = format!(
            "hashers, registered wrappers or __reduce__ methods give values nested more than {MOST_NESTED_STAND_INS} deep"
        );
        Err(Exception::LimitExceeded.new_err(self.py, message))
    }
}
