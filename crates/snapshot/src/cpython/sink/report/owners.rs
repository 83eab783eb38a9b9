//! Which owners each value leads into, and where they were written.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};
use livescope_digest::{Graph, NodeId};
use livescope_namespace::cpython::{stored_text, text};
use livescope_runtime::{class, function, module};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Task;

/// A value with more owners than this has them listed for its first dependency only.
const MAX_REPEATED: usize = 64;

/// Numbers the owners as they are met.
pub(super) struct OwnerNumbers<'a> {
    graph: &'a Graph,
    owners: &'a AHashMap<NodeId, String>,
    numbers: AHashMap<NodeId, usize>,
    /// Those that have a number, and are not in the manifest yet.
    pub waiting: VecDeque<NodeId>,
    by_value: AHashMap<NodeId, Vec<usize>>,
    /// The nodes whose parts have been searched. Searching each once keeps the cost linear.
    searched: AHashSet<NodeId>,
}

impl<'a> OwnerNumbers<'a> {
    pub fn new(graph: &'a Graph, owners: &'a AHashMap<NodeId, String>) -> Self {
        let (numbers, waiting, by_value, searched) = Default::default();
        Self { graph, owners, numbers, waiting, by_value, searched }
    }

    /// The owners in a value, without those that their dependencies lead to.
    pub fn number_within(&mut self, value: NodeId) -> Vec<usize> {
        if let Some(known) = self.by_value.get(&value) {
            return known.clone();
        }
        let graph = self.graph;
        let parts = |node| graph.edges(node).iter().rev().filter(|&&part| !graph.node(part).is_dependency);
        let (mut found, mut waiting) = (Vec::new(), vec![value]);
        while let Some(node) = waiting.pop() {
            if self.owners.contains_key(&node) {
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
        self.by_value.insert(value, if found.len() <= MAX_REPEATED { found.clone() } else { Vec::new() });
        found
    }
}

/// The owner's file and, for a function, its first line.
pub(super) fn location_of(owner: Option<&Task<'_>>) -> PyResult<(Option<String>, Option<u32>)> {
    let module = match owner {
        Some(Task::Code(function, _)) => {
            let code = function::code(function)?;
            return Ok((text(code.file_name()?.as_any()), Some(code.first_line())));
        }
        Some(Task::Value(value) | Task::StandIn(value)) => match value.cast::<PyType>() {
            Ok(class) => module::loaded(class.py(), class::module_name(class)),
            Err(_) => Some(value.clone()),
        },
        _ => None,
    };
    Ok((module.and_then(|module| stored_text(&module, "__file__")), None))
}
