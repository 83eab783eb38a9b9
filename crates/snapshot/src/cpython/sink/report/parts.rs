//! The names of the parts inside each dependency's value.
//!
//! ```python
//! RATES = {"low": 1, "high": [2]}     # RATES['low'], RATES['high'], RATES['high'][0]
//! ```
//!
//! The walk reports every part that it writes. Only the first few of each value, a few levels below a
//! dependency, are kept. A stand-in is *transparent*: its parts are listed as those of the object that it
//! stands for, and so are those of the dicts and namespaces that it bundles in tuples.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};
use livescope_digest::{Digest, Encoder, NodeId};
use livescope_manifest::contents::{Contents, MAX_LEVELS, Part, reads_as_name, short};
use livescope_namespace::cpython::{stored, text};
use livescope_runtime::Address;
use livescope_runtime::buffer::Buffer;
use livescope_runtime::class::qualname;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use super::show;
use crate::cpython::sink::PartName;
use crate::cpython::{Object, scalar};

const MAX_IN_VALUE: usize = 128;
const MAX_IN_DEPENDENCY: usize = 384;
const MAX_IN_MANIFEST: usize = 4096;

#[derive(Default)]
pub(crate) struct PartNotes<'py> {
    lists: Vec<PartList<'py>>,
    /// Where the parts of the nodes that are waiting will go.
    destinations: AHashMap<NodeId, Destination>,
    /// The same for the running task.
    current: Option<Destination>,
    /// For each dependency, how many more parts may be kept.
    allowances: Vec<usize>,
    /// The dicts whose keys are the names of attributes.
    states: AHashSet<Address>,
}

/// The parts of one value.
struct PartList<'py> {
    node: NodeId,
    value: Object<'py>,
    /// 0 for a dependency's value, 1 for its parts, and so on.
    level: usize,
    allowance: usize,
    count: usize,
    parts: Vec<NotedPart<'py>>,
    /// What is known of an array, as parts that are no objects.
    layout: Vec<Part>,
}

struct NotedPart<'py> {
    name: Name<'py>,
    value: Object<'py>,
    /// `None` for a scalar that is written in place.
    node: Option<NodeId>,
}

enum Name<'py> {
    Attribute(Object<'py>),
    Key(Object<'py>, Option<NodeId>),
    Index(usize),
}

#[derive(Clone, Copy)]
struct Destination {
    list: usize,
    treatment: Treatment,
}

/// How the parts of a running task are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    /// Its parts are listed as they are.
    Plain,
    /// Its items only bundle a stand-in's pieces, and their order means nothing to a user.
    Bundle,
    /// Its keys are attributes.
    State,
}

impl<'py> PartNotes<'py> {
    /// Asks for the parts of a dependency's value, or of the target.
    pub fn list(&mut self, node: NodeId, value: &Object<'py>) {
        if !scalar::is_scalar(value) && !self.destinations.contains_key(&node) {
            self.allowances.push(MAX_IN_DEPENDENCY);
            self.add_list(node, value, 0, self.allowances.len() - 1);
        }
    }

    fn add_list(&mut self, node: NodeId, value: &Object<'py>, level: usize, allowance: usize) {
        self.destinations.entry(node).or_insert_with(|| {
            self.lists.push(PartList {
                node,
                value: value.clone(),
                level,
                allowance,
                count: 0,
                parts: Vec::new(),
                layout: Vec::new(),
            });
            Destination { list: self.lists.len() - 1, treatment: Treatment::Plain }
        });
    }

    /// The parts that follow belong to this node.
    pub fn begin_task(&mut self, node: NodeId) {
        self.current = self.destinations.get(&node).copied();
    }

    /// The running task's unnamed parts and items, from here on, make up a stand-in.
    /// `state` is what `__getstate__` gave for its object.
    pub fn begin_stand_in(&mut self, state: Option<&Object<'py>>) {
        if let Some(current) = &mut self.current {
            current.treatment = Treatment::Bundle;
            self.states.extend(state.map(Address::of));
        }
    }

    /// Lists the parts of `value` as those of the running task's object.
    pub fn look_through(&mut self, node: NodeId, value: &Object<'py>) {
        let Some(Destination { list, .. }) = self.current else { return };
        let treatment = if value.is_exact_instance_of::<PyTuple>() && self.lists[list].node != 0 {
            Treatment::Bundle
        } else if self.states.contains(&Address::of(value)) {
            Treatment::State
        } else {
            Treatment::Plain
        };
        self.destinations.entry(node).or_insert(Destination { list, treatment });
    }

    /// The running task has written `value`. `node` and `key_node` are those of the value and of its key.
    #[inline]
    pub fn add(
        &mut self,
        name: Option<PartName<'_, 'py>>,
        key_node: Option<NodeId>,
        value: &Object<'py>,
        node: Option<NodeId>,
    ) {
        let Some(Destination { list, treatment }) = self.current else { return };
        let name = match name {
            None | Some(PartName::Index(_)) if treatment == Treatment::Bundle => {
                if let Some(node) = node.filter(|_| is_bundled(value)) {
                    self.look_through(node, value);
                }
                return;
            }
            None => return,
            Some(name) => name,
        };
        let PartList { level, allowance, count, parts, .. } = &mut self.lists[list];
        *count += 1;
        if parts.len() == MAX_IN_VALUE || self.allowances[*allowance] == 0 {
            return;
        }
        self.allowances[*allowance] -= 1;
        let name = match name {
            PartName::Index(index) => Name::Index(index),
            PartName::Attribute(name) if is_identifier(name) => Name::Attribute(name.clone()),
            PartName::Key(name) if treatment == Treatment::State && is_identifier(name) => {
                Name::Attribute(name.clone())
            }
            PartName::Attribute(key) | PartName::Key(key) => Name::Key(key.clone(), key_node),
        };
        parts.push(NotedPart { name, value: value.clone(), node });
        let (level, allowance) = (*level + 1, *allowance);
        if let Some(node) = node.filter(|_| level < MAX_LEVELS) {
            self.add_list(node, value, level, allowance);
        }
    }

    /// The running task has written parts that have no names, as a set's members.
    pub fn add_unnamed(&mut self, count: usize) {
        if let Some(current) = self.current {
            self.lists[current.list].count += count;
        }
    }

    /// The running task has written this buffer.
    pub fn add_buffer(&mut self, buffer: &Buffer<'_>) {
        let Some(current) = self.current else { return };
        let lengths: Vec<_> = buffer.shape().iter().map(ToString::to_string).collect();
        let shape = format!("({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" });
        let format = format!("'{:.40}'", String::from_utf8_lossy(buffer.format()));
        let part = |(name, value): (&str, String)| {
            let mut encoder = Encoder::default();
            encoder.text(&value);
            Part { name: name.into(), key: None, unstored_key: None, value, digest: short(encoder.finish()) }
        };
        self.lists[current.list].layout = [(".shape", shape), (".format", format)].map(part).into();
    }

    /// The contents of the values of these nodes, then of their parts, while the manifest has room.
    pub fn contents(&self, roots: &[NodeId], shapes: &[Digest]) -> PyResult<Vec<Contents>> {
        let mut waiting = VecDeque::from_iter(roots.iter().copied());
        let (mut all, mut listed, mut room) = (Vec::new(), AHashSet::new(), MAX_IN_MANIFEST);
        while let Some(node) = waiting.pop_front().filter(|_| room > 0) {
            let list =
                self.destinations.get(&node).map(|it| &self.lists[it.list]).filter(|it| it.node == node);
            // An empty dict has contents, so that its first key is known to be new.
            let Some(list) = list.filter(|it| it.count > 0 || !it.value.is_callable()) else { continue };
            if !listed.insert(shapes[node as usize]) {
                continue;
            }
            let (mut parts, mut names) = (list.layout.clone(), AHashSet::new());
            names.extend(parts.iter().map(|part| part.name.clone()));
            for noted in list.parts.iter().take(room) {
                let part = noted.describe(&list.value, shapes)?;
                parts.extend(names.insert(part.name.clone()).then_some(part));
                waiting.extend(noted.node);
            }
            room = room.saturating_sub(parts.len().max(1));
            let count = list.count + list.layout.len();
            all.push(Contents { digest: short(shapes[node as usize]), count, parts });
        }
        Ok(all)
    }
}

impl<'py> NotedPart<'py> {
    fn describe(&self, container: &Object<'py>, shapes: &[Digest]) -> PyResult<Part> {
        let mut key = None;
        let name = match &self.name {
            Name::Attribute(name) => format!(".{}", text(name).unwrap_or_default()),
            Name::Index(index) => match field_name(container, *index) {
                Some(field) => format!(".{field}"),
                None => format!("[{index}]"),
            },
            Name::Key(object, node) => {
                key = text(object).filter(|key| reads_as_name(key));
                let shown = show(object)?;
                match shown.strip_suffix('>') {
                    Some(description) => format!("[{description} {:.8}>]", digest(object, *node, shapes)?),
                    None => format!("[{shown}]"),
                }
            }
        };
        // Text under a key may be a password under its user's name.
        let is_text = self.value.is_instance_of::<PyString>() || self.value.is_instance_of::<PyBytes>();
        let (key, unstored_key) = if is_text { (None, key) } else { (key, None) };
        let digest = short(digest(&self.value, self.node, shapes)?);
        Ok(Part { name, key, unstored_key, value: show(&self.value)?, digest })
    }
}

fn digest(value: &Object<'_>, node: Option<NodeId>, shapes: &[Digest]) -> PyResult<Digest> {
    if let Some(node) = node {
        return Ok(shapes[node as usize]);
    }
    let mut encoder = Encoder::default();
    scalar::write(value, &mut encoder)?;
    Ok(encoder.finish())
}

/// What a named tuple calls its item.
fn field_name(container: &Object<'_>, index: usize) -> Option<String> {
    if !container.is_instance_of::<PyTuple>() || container.is_exact_instance_of::<PyTuple>() {
        return None;
    }
    let name = stored(&container.get_type(), "_fields")?.cast::<PyTuple>().ok()?.get_item(index).ok()?;
    text(&name).filter(|_| is_identifier(&name))
}

fn is_identifier(name: &Object<'_>) -> bool {
    let name = name.cast::<PyString>().ok().and_then(|name| name.to_str().ok());
    name.is_some_and(|name| {
        (1..=64).contains(&name.len()) && name.chars().all(|it| it == '_' || it.is_alphanumeric())
    })
}

/// Whether a piece of a stand-in is there only to hold others.
fn is_bundled(value: &Object<'_>) -> bool {
    value.is_exact_instance_of::<PyTuple>()
        || value.is_exact_instance_of::<PyDict>()
        || qualname(&value.get_type()) == "SimpleNamespace"
}
