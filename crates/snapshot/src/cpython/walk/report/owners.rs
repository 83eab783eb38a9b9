//! Which owners each value leads into, and where they were written.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::cpython::classes::{module_name, stored, stored_text};
use crate::cpython::walk::{Task, Walk};
use crate::graph::NodeId;

/// A value with more owners than this has them listed for its first dependency only.
const MOST_REPEATED: usize = 64;

/// Numbers the owners as they are met.
pub(super) struct OwnerNumbers<'w, 'a, 'py> {
    walk: &'w Walk<'a, 'py>,
    numbers: AHashMap<NodeId, usize>,
    /// Those that have a number, and are not in the manifest yet.
    pub waiting: VecDeque<NodeId>,
    by_value: AHashMap<NodeId, Vec<usize>>,
    /// The nodes whose parts have been searched. Searching each once keeps the cost linear.
    searched: AHashSet<NodeId>,
}

impl<'w, 'a, 'py> OwnerNumbers<'w, 'a, 'py> {
    pub fn new(walk: &'w Walk<'a, 'py>) -> Self {
        let (numbers, waiting, by_value, searched) = Default::default();
        Self { walk, numbers, waiting, by_value, searched }
    }

    /// The owners in a value, not counting those that their dependencies lead to.
    pub fn number_within(&mut self, value: NodeId) -> Vec<usize> {
        if let Some(known) = self.by_value.get(&value) {
            return known.clone();
        }
        let graph = self.walk.key.graph();
        let parts = |node| graph.edges(node).iter().rev().filter(|&&part| !graph.node(part).is_dependency);
        let (mut found, mut waiting) = (Vec::new(), vec![value]);
        while let Some(node) = waiting.pop() {
            if self.walk.notes.owners.contains_key(&node) {
                let next = self.numbers.len();
                found.push(*self.numbers.entry(node).or_insert_with(|| {
                    self.waiting.push_back(node);
                    next
                }));
            }
            if self.searched.insert(node) || node == value {
                waiting.extend(parts(node).filter(|&&part| part != value));
            }
        }
        found.sort_unstable();
        found.dedup();
        self.by_value.insert(value, if found.len() <= MOST_REPEATED { found.clone() } else { Vec::new() });
        found
    }
}

impl Walk<'_, '_> {
    /// The owner's file and, for a function, its first line.
    pub(super) fn location_of(&self, owner: NodeId) -> PyResult<(Option<String>, Option<u32>)> {
        let module = match self.tasks.get(owner) {
            Some(Task::Code(function, _)) => {
                let code = function.getattr(intern!(self.py, "__code__"))?;
                let line = stored(&code, "co_firstlineno").and_then(|line| line.extract().ok());
                return Ok((stored_text(&code, "co_filename"), line));
            }
            Some(Task::Value(value) | Task::StandIn(value)) => match value.cast::<PyType>() {
                Ok(class) => self.libraries.modules.get_item(module_name(class))?,
                Err(_) => Some(value.clone()),
            },
            _ => None,
        };
        Ok((module.and_then(|module| stored_text(&module, "__file__")), None))
    }
}
