//! Builds a new tree out of new nodes and parts of an existing one.

use std::ops::Range;

use livescope_anno::{Id, NodeId};

use crate::generated::kinds::TAGS;
use crate::layout::{Field, FieldType};
use crate::limits::deeper;
use crate::tree::{ABSENT, Slot};
use crate::{Constant, Kind, Position, Symbol, Tree};

/// A node of the tree that a [`Builder`] is making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draft {
    /// A node of the source tree, with everything under it.
    Source(NodeId),
    /// One that the builder has made.
    New(usize),
}

/// The value of a field.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// A child.
    Node(Draft),
    /// A list of children.
    Nodes(Vec<Draft>),
    /// An identifier.
    Text(&'a str),
    /// A list of identifiers.
    Texts(Vec<&'a str>),
    /// An operator or a context, by its class name in `ast`. For a list, it is the only item.
    Tag(&'static str),
    /// The value of a `Constant`.
    Constant(Constant),
}

struct NewNode<'a> {
    kind: Kind,
    span: Range<Position>,
    /// The node that supplies the fields that are not in `fields`.
    model: Option<NodeId>,
    fields: Vec<(&'static str, Value<'a>)>,
    /// Replacements for the model's children, in order. If it is empty, they are kept.
    children: Vec<Draft>,
}

/// Makes a tree from the leaves up. Fields have the names that `ast` gives them.
///
/// ```
/// use livescope_syntax::{Builder, Draft, Kind, Value, parse_expression};
///
/// let tree = parse_expression("a + b")?;
/// let (mut builder, sum) = (Builder::new(&tree), tree.root());
/// let fields = [("op", Value::Tag("Not")), ("operand", Value::Node(Draft::Source(sum)))];
/// let negation = builder.add(Kind::UnaryOp, tree.start(sum)..tree.end(sum), fields);
/// assert_eq!(builder.finish(negation).nodes().len(), 4);
/// # Ok::<(), livescope_syntax::Error>(())
/// ```
pub struct Builder<'a> {
    source: &'a Tree,
    nodes: Vec<NewNode<'a>>,
}

impl<'a> Builder<'a> {
    /// A builder whose trees may use parts of `source`.
    pub fn new(source: &'a Tree) -> Self {
        Self { source, nodes: Vec::new() }
    }

    /// A new node. Fields that are left out are empty or absent.
    pub fn add(
        &mut self,
        kind: Kind,
        span: Range<Position>,
        fields: impl Into<Vec<(&'static str, Value<'a>)>>,
    ) -> Draft {
        self.push(NewNode { kind, span, model: None, fields: fields.into(), children: Vec::new() })
    }

    /// A copy of `node` with some fields replaced. `children` replace those in its other fields, in order; pass
    /// none to keep them.
    pub fn edit(
        &mut self,
        node: NodeId,
        fields: impl Into<Vec<(&'static str, Value<'a>)>>,
        children: Vec<Draft>,
    ) -> Draft {
        let (kind, span) = (self.source.kind(node), self.source.start(node)..self.source.end(node));
        self.push(NewNode { kind, span, model: Some(node), fields: fields.into(), children })
    }

    /// Changes where a new node starts.
    pub fn set_start(&mut self, draft: Draft, start: Position) {
        if let Draft::New(index) = draft {
            self.nodes[index].span.start = start;
        }
    }

    /// The tree under `root`.
    pub fn finish(&self, root: Draft) -> Tree {
        let mut tree = Tree::with_capacity(self.nodes.len() * 2);
        self.write(root, 1, &mut tree);
        tree
    }

    fn push(&mut self, node: NewNode<'a>) -> Draft {
        self.nodes.push(node);
        Draft::New(self.nodes.len() - 1)
    }

    fn write(&self, draft: Draft, depth: usize, tree: &mut Tree) -> Slot {
        let source = self.source;
        let unchanged;
        let node = match draft {
            Draft::New(index) => &self.nodes[index],
            Draft::Source(node) => {
                let (kind, span) = (source.kind(node), source.start(node)..source.end(node));
                unchanged =
                    NewNode { kind, span, model: Some(node), fields: Vec::new(), children: Vec::new() };
                &unchanged
            }
        };
        tree.depth = tree.depth.max(depth);
        let (id, first) = tree.add_node(node.kind, node.span.start, node.span.end);
        let mut children = node.children.iter().copied();
        for (index, field) in node.kind.layout().fields.iter().enumerate() {
            let given = node.fields.iter().find(|(name, _)| *name == field.name);
            let slot = match (given, node.model) {
                (Some((_, value)), _) => deeper(|| self.write_value(field, value, depth, tree)),
                (None, Some(model)) => {
                    let slot = source.slots[source.nodes[model].first_slot as usize + index];
                    let mut copy = |slot, tree: &mut Tree| match field.field_type {
                        FieldType::Node(_) if slot != ABSENT => {
                            let kept = Draft::Source(NodeId::from_index(slot as usize));
                            deeper(|| self.write(children.next().unwrap_or(kept), depth + 1, tree))
                        }
                        _ => self.copy_leaf(field, slot, tree),
                    };
                    match field.is_list() {
                        true => write_list(source.list(slot), tree, |&slot, tree| copy(slot, tree)),
                        false => copy(slot, tree),
                    }
                }
                (None, None) if field.is_list() => tree.add_list(0),
                (None, None) => continue,
            };
            tree.slots[first + index] = slot;
        }
        id.index() as Slot
    }

    fn write_value(&self, field: &Field, value: &Value<'a>, depth: usize, tree: &mut Tree) -> Slot {
        let text = |text: &&str, tree: &mut Tree| tree.symbols.intern(text).index() as Slot;
        match value {
            Value::Node(child) => self.write(*child, depth + 1, tree),
            Value::Nodes(children) => write_list(children, tree, |&it, tree| self.write(it, depth + 1, tree)),
            Value::Text(name) => text(name, tree),
            Value::Texts(names) => write_list(names, tree, text),
            Value::Constant(constant) => tree.add_constant(constant.clone()),
            Value::Tag(name) => {
                let tag = tags_of(field).iter().position(|tag| tag == name).expect("the field has this tag");
                if field.is_list() { write_list(&[tag], tree, |&tag, _| tag as Slot) } else { tag as Slot }
            }
        }
    }

    fn copy_leaf(&self, field: &Field, slot: Slot, tree: &mut Tree) -> Slot {
        match field.field_type {
            _ if slot == ABSENT => ABSENT,
            FieldType::Text => {
                tree.symbols.intern(&self.source.symbols[Symbol::from_index(slot as usize)]).index() as Slot
            }
            FieldType::Constant => {
                let copy = tree.add_constant(self.source.constants[slot as usize].clone());
                #[cfg(feature = "python")]
                tree.kept_constants
                    .extend(self.source.kept_constants.get(&slot).map(|it| (copy, it.clone())));
                copy
            }
            _ => slot,
        }
    }
}

fn write_list<T>(items: &[T], tree: &mut Tree, mut write: impl FnMut(&T, &mut Tree) -> Slot) -> Slot {
    let head = tree.add_list(items.len());
    for (index, item) in items.iter().enumerate() {
        tree.slots[head as usize + 1 + index] = write(item, tree);
    }
    head
}

fn tags_of(field: &Field) -> &'static [&'static str] {
    if let FieldType::Tag(family) = field.field_type { TAGS[family].1 } else { &[] }
}

impl Tree {
    /// The class name of the node's operator or context, such as `"And"`. `index` picks one of a `Compare`'s.
    pub fn tag(&self, node: NodeId, index: usize) -> Option<&'static str> {
        let (field, slot) = self.fields(node).find(|(field, _)| !tags_of(field).is_empty())?;
        let slot = if field.is_list() { *self.list(slot).get(index)? } else { slot };
        tags_of(field).get(slot as usize).copied()
    }

    /// Whether the node is an `async for` clause of a comprehension.
    pub fn is_async_clause(&self, node: NodeId) -> bool {
        self.kind(node) == Kind::Comprehension && self.slot(node, crate::field::comprehension::IS_ASYNC) != 0
    }
}
