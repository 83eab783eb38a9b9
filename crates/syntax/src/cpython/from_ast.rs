//! `ast` objects to a tree. There is no recursion, so any depth is safe on any stack.

use ahash::AHashSet;
use livescope_anno::{Id, NodeId, Table};
use livescope_runtime::object::optional_attribute;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::Exception;
use super::classes::{Classes, NodeClass};
use crate::generated::kinds::TAGS;
use crate::layout::{Count, Field, FieldType};
use crate::limits::{MAX_DEPTH, MAX_REPEATED_NODES};
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Error, Kind, Position, Tree};

/// The `ast` object of each node.
pub type Objects<'py> = Table<NodeId, Bound<'py, PyAny>>;

/// Reads a tree of `ast` objects, which may be hand-built and lack positions.
///
/// A malformed tree or an unknown class is a `TypeError` or a `ValueError` that names the field; a
/// cyclic or too deep one is `LimitExceeded`.
pub fn from_ast<'py>(root: &Bound<'py, PyAny>) -> PyResult<(Tree, Objects<'py>)> {
    from_ast_with(root, Reading::Whole, &|_, target| Ok(target))
}

/// How much of each node is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Everything, including positions.
    Whole,
    /// Every position is 0.
    WithoutPositions,
    /// Every position is 0, and every `ctx` counts as `Load`, whatever it holds.
    NamesOnly,
}

/// Gets a `for` statement and its target, and gives the node to read as that target.
type LoopTarget<'a, 'py> = &'a dyn Fn(&Bound<'py, PyAny>, Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>;

/// Like [`from_ast`], with the options that the analysis passes need.
pub fn from_ast_with<'py>(
    root: &Bound<'py, PyAny>,
    reading: Reading,
    loop_target: LoopTarget<'_, 'py>,
) -> PyResult<(Tree, Objects<'py>)> {
    let mut reader = Reader {
        reading,
        loop_target,
        classes: Classes::get(root.py())?,
        tree: Tree::with_capacity(32),
        objects: Table::with_capacity(32),
        pending: Vec::with_capacity(16),
    };
    let (mut seen, mut counted) = (AHashSet::new(), 0);
    reader.node(root.clone(), 1, None)?;
    while let Some(Child { object, slot, depth, place }) = reader.pending.pop() {
        if depth > MAX_DEPTH {
            return Err(Exception::LimitExceeded
                .new_err(root.py(), format!("{}, or contains itself", Error::TooDeep)));
        }
        // A small tree cannot be past the limit, so its nodes are not counted.
        if reader.objects.len() > MAX_REPEATED_NODES {
            seen.extend(reader.objects.values()[counted..].iter().map(Bound::as_ptr));
            counted = reader.objects.len();
        }
        if counted - seen.len() > MAX_REPEATED_NODES {
            let message = format!("the tree uses its nodes again more than {MAX_REPEATED_NODES} times");
            return Err(Exception::LimitExceeded.new_err(root.py(), message));
        }
        reader.tree.slots[slot] = reader.node(object, depth, Some(place))?.index() as Slot;
    }
    Ok((reader.tree, reader.objects))
}

/// A field of a kind, for messages.
#[derive(Clone, Copy)]
struct FieldOfKind(Kind, &'static Field);

struct Child<'py> {
    object: Bound<'py, PyAny>,
    slot: usize,
    depth: usize,
    place: FieldOfKind,
}

struct Reader<'a, 'py> {
    reading: Reading,
    loop_target: LoopTarget<'a, 'py>,
    classes: &'static Classes,
    tree: Tree,
    objects: Objects<'py>,
    pending: Vec<Child<'py>>,
}

impl<'py> Reader<'_, 'py> {
    fn node(
        &mut self,
        object: Bound<'py, PyAny>,
        depth: usize,
        place: Option<FieldOfKind>,
    ) -> PyResult<NodeId> {
        let class = self.class_of(&object, place)?;
        let has_positions = class.layout.has_positions && self.reading == Reading::Whole;
        let [line, column, end_line, end_column] = self.classes.position_names.each_ref().map(|name| {
            let value =
                has_positions.then(|| optional_attribute(&object, name.bind(object.py())).ok()?).flatten();
            // Hand-built nodes may hold anything here, and positions only order the results.
            value.and_then(|value| value.extract().ok()).unwrap_or(0)
        });
        let (start, end) = (Position { line, column }, Position { line: end_line, column: end_column });
        let (id, first) = self.tree.add_node(class.layout.kind, start, end);
        self.tree.depth = self.tree.depth.max(depth);

        let already_pending = self.pending.len();
        for (index, (field, name)) in class.layout.fields.iter().zip(&class.field_names).enumerate() {
            let name = name.as_ref().filter(|_| self.reading != Reading::NamesOnly || field.name != "ctx");
            let mut value =
                name.map(|name| optional_attribute(&object, name.bind(object.py()))).transpose()?.flatten();
            if matches!(class.layout.kind, Kind::For | Kind::AsyncFor) && field.name == "target" {
                value = value.map(|target| (self.loop_target)(&object, target)).transpose()?;
            }
            self.field(FieldOfKind(class.layout.kind, field), value, first + index, depth + 1)?;
        }
        self.pending[already_pending..].reverse();
        if class.layout.kind == Kind::Arguments {
            self.check_defaults(id)?;
        }
        self.objects.push(object);
        Ok(id)
    }

    fn class_of(
        &self,
        object: &Bound<'py, PyAny>,
        place: Option<FieldOfKind>,
    ) -> PyResult<&'static NodeClass> {
        let (actual, mut known) = (object.get_type(), self.classes.nodes.iter().flatten());
        let exact = self.classes.of_exact(&actual);
        let found = exact.or_else(|| {
            known.find(|class| actual.is_subclass(class.class.bind(object.py())).unwrap_or(false))
        });
        let class = match (found, place) {
            (Some(class), None) => class,
            (Some(class), Some(place)) if place.1.field_type == FieldType::Node(class.layout.family) => class,
            (_, Some(place)) => return Err(place.mismatch(object)),
            (None, None) => {
                let name = actual.fully_qualified_name()?;
                return Err(PyTypeError::new_err(format!("expected a known kind of ast node, not {name}")));
            }
        };
        for name in &class.unknown_fields {
            if object.getattr_opt(name)?.map_or(Ok(false), |value| value.is_truthy())? {
                let message = format!("{}.{name} is newer than this version of livescope", class.layout.name);
                return Err(PyTypeError::new_err(message));
            }
        }
        Ok(class)
    }

    fn field(
        &mut self,
        place: FieldOfKind,
        value: Option<Bound<'py, PyAny>>,
        slot: usize,
        depth: usize,
    ) -> PyResult<()> {
        let field = place.1;
        match value {
            Some(list) if field.is_list() => {
                let items: SmallVec<[_; 8]> = match (list.cast::<PyList>(), list.cast::<PyTuple>()) {
                    (Ok(list), _) => list.iter().collect(),
                    (_, Ok(tuple)) => tuple.iter().collect(),
                    _ => return Err(place.mismatch(&list)),
                };
                let head = self.tree.add_list(items.len());
                self.tree.slots[slot] = head;
                for (item, slot) in items.into_iter().zip(head as usize + 1..) {
                    self.value(place, item, slot, depth)?;
                }
            }
            Some(value) => self.value(place, value, slot, depth)?,
            // A missing field gets the default that it has from Python 3.13 on: an empty list, `None`, or `Load`.
            None if field.is_list() => self.tree.slots[slot] = self.tree.add_list(0),
            None if field.count == Count::Optional => {}
            None if field.name == "ctx" => self.tree.slots[slot] = 0,
            None => {
                return Err(PyTypeError::new_err(format!(
                    "{}.{} is missing",
                    place.0.layout().name,
                    field.name
                )));
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        place: FieldOfKind,
        value: Bound<'py, PyAny>,
        slot: usize,
        depth: usize,
    ) -> PyResult<()> {
        let field = place.1;
        self.tree.slots[slot] = match field.field_type {
            FieldType::Constant => self.tree.add_constant(Constant::of(&value)?),
            _ if value.is_none() && matches!(field.count, Count::Optional | Count::ListOfOptionals) => ABSENT,
            FieldType::Node(_) => {
                self.pending.push(Child { object: value, slot, depth, place });
                ABSENT
            }
            FieldType::Tag(family) => {
                let is_tag = |tag: &Py<PyAny>| value.get_type().is_subclass(&tag.bind(value.py()).get_type());
                let tags = &self.classes.tags[family];
                let exact =
                    tags.iter().position(|tag| tag.bind(value.py()).get_type_ptr() == value.get_type_ptr());
                let found = exact.or_else(|| tags.iter().position(|tag| is_tag(tag).unwrap_or(false)));
                found.ok_or_else(|| place.mismatch(&value))? as Slot
            }
            FieldType::Text => {
                let text = value.cast::<PyString>().map_err(|_| place.mismatch(&value))?;
                self.tree.symbols.intern(text.to_str()?).index() as Slot
            }
            FieldType::Int => {
                let number = value.extract::<i32>().ok().filter(|&number| number as Slot != ABSENT);
                number.ok_or_else(|| place.mismatch(&value))? as Slot
            }
        };
        Ok(())
    }

    fn check_defaults(&self, arguments: NodeId) -> PyResult<()> {
        use crate::field::arguments::{ARGS, DEFAULTS, KW_DEFAULTS, KWONLYARGS, POSONLYARGS};
        let count = |field| self.tree.count(arguments, field);
        if count(DEFAULTS) > count(POSONLYARGS) + count(ARGS) || count(KW_DEFAULTS) > count(KWONLYARGS) {
            return Err(PyValueError::new_err("an `arguments` node has more defaults than parameters"));
        }
        Ok(())
    }
}

impl FieldOfKind {
    fn mismatch(self, found: &Bound<'_, PyAny>) -> PyErr {
        let Self(kind, field) = self;
        let expected = match field.field_type {
            FieldType::Node(family) => format!("a known kind of ast.{family}"),
            FieldType::Tag(family) => format!("an ast.{}", TAGS[family].0),
            FieldType::Int => "a small int".into(),
            FieldType::Text | FieldType::Constant => "a str".into(),
        };
        let shape = if field.is_list() { "a list, each item " } else { "" };
        let actual = found.get_type().fully_qualified_name().map(|name| name.to_string()).unwrap_or_default();
        let is_class =
            if found.is_instance_of::<pyo3::types::PyType>() { " (a class, not an instance)" } else { "" };
        let name = kind.layout().name;
        PyTypeError::new_err(format!(
            "{name}.{} must be {shape}{expected}, not {actual}{is_class}",
            field.name
        ))
    }
}
