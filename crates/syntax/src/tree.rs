//! The packed tree: what is kept of a definition, in the exact shape of Python's `ast`.

use livescope_anno::{Id, NodeId, Table};
use rustpython_ast::Ast;

use crate::field::{self, FieldIndex};
use crate::layout::{Field, FieldType};
use crate::{Constant, Kind, Symbol, Symbols, generated, limits};

/// One field's value. Depending on the field's type it is a node, a symbol, a tag, a number or a constant's index.
/// For a list it is an index into `slots`, which holds the length and then the items.
pub(crate) type Slot = u32;

/// An optional field with no value.
pub(crate) const ABSENT: Slot = i32::MIN as Slot;

/// A position in a file, counted as `ast` does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// From 1; 0 on a node that has no position.
    pub line: u32,
    /// UTF-8 bytes, from 0.
    pub column: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub first_slot: u32,
    pub start: Position,
    pub end: Position,
}

/// How the positions in a tree compare with those that CPython gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Positions {
    #[default]
    Exact,
    /// An f-string's own parts are where Python 3.11 puts them. Names are right for every version.
    FStringPartsDiffer,
    /// Positions may differ: Python 3.11 is irregular for an f-string that spans lines, or that has a format spec
    /// and an adjacent string.
    Unsure,
}

/// A `Name`, `Attribute` or `Subscript` node, the three kinds that qualified names are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// `name`
    Name(Symbol),
    /// `base.name`
    Attribute(NodeId, Symbol),
    /// `base[key]`
    Item(NodeId, NodeId),
}

/// A syntax tree whose nodes are numbered, parents first.
///
/// It is a few flat arrays, so it is small and can be cloned and dropped at any depth. Passes read
/// it as a `rustpython-ast` tree through [`Tree::with_ast`].
#[derive(Clone, Debug)]
pub struct Tree {
    pub(crate) nodes: Table<NodeId, Node>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) symbols: Symbols,
    pub(crate) constants: Vec<Constant>,
    /// The values of constants that have no literal syntax, for a tree that is to be compiled.
    #[cfg(feature = "python")]
    pub(crate) kept_constants: std::collections::BTreeMap<Slot, std::sync::Arc<pyo3::Py<pyo3::PyAny>>>,
    pub(crate) depth: usize,
    pub(crate) positions: Positions,
}

impl Tree {
    /// The first node.
    pub fn root(&self) -> NodeId {
        NodeId::from_index(0)
    }

    /// Every node, parents first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + use<> {
        self.nodes.ids()
    }

    /// The node's class.
    pub fn kind(&self, node: NodeId) -> Kind {
        self.nodes[node].kind
    }

    /// Where the node starts.
    pub fn start(&self, node: NodeId) -> Position {
        self.nodes[node].start
    }

    /// The position just after the node.
    pub fn end(&self, node: NodeId) -> Position {
        self.nodes[node].end
    }

    /// Moves a node.
    #[doc(hidden)]
    pub fn set_span(&mut self, node: NodeId, span: std::ops::Range<Position>) {
        if self.kind(node).layout().has_positions {
            (self.nodes[node].start, self.nodes[node].end) = (span.start, span.end);
        }
    }

    /// The number of nodes on the longest path from the root.
    #[doc(hidden)]
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The tree's identifiers.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// The node's first identifier, such as the `id` of a `Name` or the `attr` of an `Attribute`.
    pub fn identifier(&self, node: NodeId) -> Option<Symbol> {
        let (_, slot) =
            self.fields(node).find(|(field, _)| field.field_type == FieldType::Text && !field.is_list())?;
        (slot != ABSENT).then(|| Symbol::from_index(slot as usize))
    }

    /// The parts of a `Name`, `Attribute` or `Subscript` node.
    #[inline]
    pub fn access(&self, node: NodeId) -> Option<Access> {
        let symbol = |field| Symbol::from_index(self.slot(node, field) as usize);
        match self.kind(node) {
            Kind::Name => Some(Access::Name(symbol(field::name::ID))),
            Kind::Attribute => Some(Access::Attribute(
                self.child(node, field::attribute::VALUE),
                symbol(field::attribute::ATTR),
            )),
            Kind::Subscript => Some(Access::Item(
                self.child(node, field::subscript::VALUE),
                self.child(node, field::subscript::SLICE),
            )),
            _ => None,
        }
    }

    /// Whether the node has a `ctx`, and that is `Load`.
    pub fn is_load(&self, node: NodeId) -> bool {
        let context = match self.kind(node) {
            Kind::Name => field::name::CTX,
            Kind::Attribute => field::attribute::CTX,
            Kind::Subscript => field::subscript::CTX,
            Kind::Starred => field::starred::CTX,
            Kind::List => field::list::CTX,
            Kind::Tuple => field::tuple::CTX,
            _ => return false,
        };
        self.slot(node, context) == rustpython_ast::ExprContext::Load as Slot
    }

    /// The exact value of a `Constant` node.
    pub fn constant(&self, node: NodeId) -> Option<&Constant> {
        (self.kind(node) == Kind::Constant)
            .then(|| &self.constants[self.slot(node, field::constant::VALUE) as usize])
    }

    /// The operand of `-operand`.
    pub fn negated_operand(&self, node: NodeId) -> Option<NodeId> {
        let is_minus = self.kind(node) == Kind::UnaryOp
            && self.slot(node, field::unary_op::OP) == rustpython_ast::UnaryOp::USub as Slot;
        is_minus.then(|| self.child(node, field::unary_op::OPERAND))
    }

    /// The node's children, in the order of its fields.
    pub fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.children_where(node, |_| true)
    }

    /// The node's children in the field that `ast` calls `name`. There are none if it has no such field.
    pub fn children_in(&self, node: NodeId, name: &str) -> impl Iterator<Item = NodeId> {
        self.children_where(node, move |field| field.name == name)
    }

    fn children_where(
        &self,
        node: NodeId,
        is_wanted: impl Fn(&Field) -> bool,
    ) -> impl Iterator<Item = NodeId> {
        let slots = &self.slots[self.nodes[node].first_slot as usize..];
        let fields = self.kind(node).layout().fields.iter().zip(slots);
        fields
            .filter(move |(field, _)| matches!(field.field_type, FieldType::Node(_)) && is_wanted(field))
            .flat_map(
                |(field, slot)| if field.is_list() { self.list(*slot) } else { std::slice::from_ref(slot) },
            )
            .filter(|&&slot| slot != ABSENT)
            .map(|&slot| NodeId::from_index(slot as usize))
    }

    /// Calls `read` with the tree as `rustpython-ast` nodes, whose `range` is their id.
    ///
    /// Syntax that `rustpython-ast` lacks appears as the nearest form with the same reads and bindings;
    /// [`Tree::kind`] and [`Tree::constant`] still give the real ones. `read` may run on a separate stack, so it
    /// must not call into Python.
    pub fn with_ast<T>(&self, read: impl FnOnce(&Ast<NodeId>) -> T) -> T {
        limits::with_room_for(self.depth, || read(&generated::build::root(self)))
    }

    pub(crate) fn with_capacity(nodes: usize) -> Self {
        Self {
            nodes: Table::with_capacity(nodes),
            slots: Vec::with_capacity(nodes * 3),
            symbols: Symbols::with_capacity((nodes / 5).min(100)),
            constants: Vec::new(),
            #[cfg(feature = "python")]
            kept_constants: Default::default(),
            depth: 0,
            positions: Positions::Exact,
        }
    }

    /// Adds a node whose fields are yet to be set, and returns the index of its first slot.
    pub(crate) fn add_node(&mut self, kind: Kind, start: Position, end: Position) -> (NodeId, usize) {
        let first = self.slots.len();
        // The parser leaves the fields that it lacks unset: they are optional nodes, or flags that are off.
        let unset = |field: &Field| if field.field_type == FieldType::Int { 0 } else { ABSENT };
        self.slots.extend(kind.layout().fields.iter().map(unset));
        (self.nodes.push(Node { kind, first_slot: first as u32, start, end }), first)
    }

    /// Adds a list whose items are yet to be set. They follow the slot that is returned.
    pub(crate) fn add_list(&mut self, len: usize) -> Slot {
        let head = self.slots.len();
        self.slots.push(len as Slot);
        self.slots.resize(head + 1 + len, ABSENT);
        head as Slot
    }

    pub(crate) fn add_constant(&mut self, constant: Constant) -> Slot {
        self.constants.push(constant);
        self.constants.len() as Slot - 1
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.nodes.shrink_to_fit();
        self.slots.shrink_to_fit();
    }

    pub(crate) fn slot(&self, node: NodeId, field: FieldIndex) -> Slot {
        self.slots[self.nodes[node].first_slot as usize + field.get()]
    }

    pub(crate) fn set_slot(&mut self, node: NodeId, field: FieldIndex, value: Slot) {
        self.slots[self.nodes[node].first_slot as usize + field.get()] = value;
    }

    pub(crate) fn optional_child(&self, node: NodeId, field: FieldIndex) -> Option<NodeId> {
        (self.slot(node, field) != ABSENT).then(|| self.child(node, field))
    }

    /// The number of items in a field that is a list.
    #[cfg(feature = "python")]
    pub(crate) fn count(&self, node: NodeId, field: FieldIndex) -> usize {
        self.list(self.slot(node, field)).len()
    }

    pub(crate) fn child(&self, node: NodeId, field: FieldIndex) -> NodeId {
        NodeId::from_index(self.slot(node, field) as usize)
    }

    pub(crate) fn list(&self, head: Slot) -> &[Slot] {
        &self.slots[head as usize + 1..][..self.slots[head as usize] as usize]
    }

    pub(crate) fn fields(&self, node: NodeId) -> impl Iterator<Item = (&'static Field, Slot)> {
        let slots = &self.slots[self.nodes[node].first_slot as usize..];
        self.kind(node).layout().fields.iter().zip(slots.iter().copied())
    }
}
