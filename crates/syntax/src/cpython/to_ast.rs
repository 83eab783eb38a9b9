//! A tree to fresh `ast` objects. There is no recursion, so any depth is safe on any stack.

use std::sync::Arc;

use livescope_anno::{Id, NodeId};
use livescope_runtime::{class, intern};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple};

use super::classes::{Classes, NodeClass};
use super::from_ast::Objects;
use crate::layout::{Field, FieldType};
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Kind, Tree, field};

/// Makes an `ast` object for each node, and gives the root.
///
/// `extend` gets each node with its object and instance dictionary, to add attributes of its own.
pub fn to_ast<'py>(
    py: Python<'py>,
    tree: &Tree,
    mut extend: impl FnMut(NodeId, &Bound<'py, PyAny>, &Bound<'py, PyDict>) -> PyResult<()>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut builder = Builder {
        py,
        tree,
        classes: Classes::get(py)?,
        identifiers: tree.symbols.iter().map(|name| PyString::intern(py, name)).collect(),
        objects: vec![None; tree.nodes.len()],
    };
    // Children have the higher ids, so they are ready before their parent.
    for node in tree.nodes().rev() {
        let class = builder.class_of(node)?;
        let attributes = builder.attributes(class, node)?;
        let object = instantiate(class, &attributes)?;
        extend(node, &object, &attributes)?;
        builder.objects[node.index()] = Some(object);
    }
    Ok(builder.take(tree.root().index() as Slot))
}

/// Makes [`to_ast`] return the original objects for constants that have no literal syntax, such as a tuple. `tree`
/// must have been read from `objects`. The garbage collector cannot see these references, so keep such a tree only
/// if Python has compiled it.
pub fn keep_constants(tree: &mut Tree, objects: &Objects<'_>) -> PyResult<()> {
    for (node, object) in objects.iter() {
        let slot = match tree.kind(node) {
            Kind::Constant => tree.slot(node, field::constant::VALUE),
            Kind::MatchSingleton => tree.slot(node, field::match_singleton::VALUE),
            _ => continue,
        };
        if tree.constants[slot as usize] == Constant::Other {
            tree.kept_constants.insert(slot, Arc::new(object.getattr("value")?.unbind()));
        }
    }
    Ok(())
}

struct Builder<'a, 'py> {
    py: Python<'py>,
    tree: &'a Tree,
    classes: &'static Classes,
    identifiers: Vec<Bound<'py, PyString>>,
    objects: Vec<Option<Bound<'py, PyAny>>>,
}

impl<'py> Builder<'_, 'py> {
    fn class_of(&self, node: NodeId) -> PyResult<&'static NodeClass> {
        let kind = self.tree.kind(node);
        let class = self.classes.nodes[kind as usize].as_ref();
        class.ok_or_else(|| PyValueError::new_err(format!("this Python has no ast.{}", kind.layout().name)))
    }

    fn attributes(&mut self, class: &NodeClass, node: NodeId) -> PyResult<Bound<'py, PyDict>> {
        let (py, tree) = (self.py, self.tree);
        let attributes = class.template.bind(py).copy()?;
        for ((field, slot), name) in tree.fields(node).zip(&class.field_names) {
            let Some(name) = name.as_ref().filter(|_| slot != ABSENT) else { continue };
            if field.is_list() {
                let items = tree.list(slot).iter().map(|&item| self.value(field, item));
                let items = items.collect::<PyResult<smallvec::SmallVec<[_; 8]>>>()?;
                attributes.set_item(name, PyList::new(py, items)?)?;
            } else {
                attributes.set_item(name, self.value(field, slot)?)?;
            }
        }
        if class.layout.has_positions {
            let (start, end) = (tree.start(node), tree.end(node));
            for (name, value) in
                self.classes.position_names.iter().zip([start.line, start.column, end.line, end.column])
            {
                attributes.set_item(name, value)?;
            }
        }
        Ok(attributes)
    }

    fn value(&mut self, field: &Field, slot: Slot) -> PyResult<Bound<'py, PyAny>> {
        Ok(match field.field_type {
            _ if slot == ABSENT => self.py.None().into_bound(self.py),
            FieldType::Node(_) => self.take(slot),
            FieldType::Tag(family) => self.classes.tags[family][slot as usize].bind(self.py).clone(),
            FieldType::Text => self.identifiers[slot as usize].clone().into_any(),
            FieldType::Int => PyInt::new(self.py, slot as i32).into_any(),
            FieldType::Constant => match self.tree.kept_constants.get(&slot) {
                Some(kept) => kept.bind(self.py).clone(),
                None => self.tree.constants[slot as usize].to_object(self.py)?,
            },
        })
    }

    fn take(&mut self, node: Slot) -> Bound<'py, PyAny> {
        self.objects[node as usize].take().expect("each node has one parent, with a lower id")
    }
}

/// Makes a node as `ast.parse` does, without running `__init__`.
fn instantiate<'py>(class: &NodeClass, attributes: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let py = attributes.py();
    let object = class::new_instance(class.class.bind(py), &PyTuple::empty(py))?;
    object.setattr(intern!(py, "__dict__"), attributes)?;
    Ok(object)
}
