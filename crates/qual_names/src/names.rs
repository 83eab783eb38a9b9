//! The qualified names of one tree, interned.
//!
//! A name is stored as its last step and the ids of its parts, so equal names have equal ids:
//!
//! ```python
//! a.b[0] + a.b  # four names: `a`, Attribute(a, b), the literal `0`, and Item(a.b, 0)
//! ```

use std::hash::Hash;
use std::ops::Index;
use std::sync::LazyLock;

use ahash::RandomState;
use hashbrown::HashTable;
use livescope_anno::{Id, NodeId, Table, define_id};
use livescope_syntax::{Access, Constant, Symbol, Symbols, Tree};
use smallvec::{SmallVec, smallvec};

use crate::{Part, QualName};

define_id! {
    /// A name interned in [`Names`]. Its parts have lower ids.
    pub struct NameId;
}

define_id! {
    /// A literal key interned in [`Names`].
    pub struct LiteralId;
}

/// The last step of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Name {
    /// `a`
    Symbol(Symbol),
    /// The `0` of `a[0]`
    Literal(LiteralId),
    /// `base.name`
    Attribute {
        /// What is before the dot.
        base: NameId,
        /// As written, not mangled.
        name: Symbol,
    },
    /// `base[key]`
    Item {
        /// What is before the bracket.
        base: NameId,
        /// A name or a literal.
        key: NameId,
    },
}

/// The distinct names of a tree, and which node has which. Index it with a [`NameId`].
#[derive(Clone, Debug, Default)]
pub struct Names {
    by_node: Vec<Option<NameId>>,
    names: Interner<NameId, Name>,
    literals: Interner<LiteralId, Constant>,
}

impl Names {
    /// Gives a name to every `Name` node, to attributes of named nodes, and to their items whose key is a name or a
    /// literal.
    pub fn of(tree: &Tree) -> Self {
        let by_node = vec![None; tree.nodes().len()];
        let names = Interner::with_capacity(tree.symbols().iter().len() + 4);
        let mut this = Self { by_node, names, literals: Interner::default() };
        // Children have the higher ids.
        for node in tree.nodes().rev() {
            if let Some(name) = tree.access(node).and_then(|access| this.name_for(access, tree)) {
                this.by_node[node.index()] = Some(this.intern(name));
            }
        }
        this
    }

    /// No names yet, with room for `capacity` of them.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { names: Interner::with_capacity(capacity), ..Self::default() }
    }

    fn name_for(&mut self, access: Access, tree: &Tree) -> Option<Name> {
        Some(match access {
            Access::Name(symbol) => Name::Symbol(symbol),
            Access::Attribute(base, name) => Name::Attribute { base: self.at(base)?, name },
            Access::Item(base, key) => Name::Item {
                base: self.at(base)?,
                key: self.at(key).or_else(|| self.literal_key(key, tree))?,
            },
            _ => return None,
        })
    }

    fn literal_key(&mut self, key: NodeId, tree: &Tree) -> Option<NameId> {
        let value = match tree.negated_operand(key) {
            Some(operand) => tree.constant(operand)?.negated()?,
            None => tree.constant(key).filter(|&value| *value != Constant::Other)?.clone(),
        };
        let literal = self.literals.intern(value);
        Some(self.intern(Name::Literal(literal)))
    }

    /// The node's name. A literal has one only as the key of a [`Name::Item`].
    #[inline]
    pub fn at(&self, node: NodeId) -> Option<NameId> {
        *self.by_node.get(node.index())?
    }

    /// The value of a literal key.
    pub fn literal(&self, literal: LiteralId) -> &Constant {
        &self.literals.values[literal]
    }

    /// The id of `name`, which is added if it is new.
    pub fn intern(&mut self, name: Name) -> NameId {
        self.names.intern(name)
    }

    /// The id of a literal, which is added if it is new.
    pub fn intern_literal(&mut self, value: Constant) -> LiteralId {
        self.literals.intern(value)
    }

    /// The id of `name`, if it has one.
    pub fn get(&self, name: Name) -> Option<NameId> {
        self.names.find(&name)
    }

    /// The number of distinct names.
    pub fn len(&self) -> usize {
        self.names.values.len()
    }

    /// Whether there are no names.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name as a self-contained value.
    pub fn qual_name(&self, name: NameId, symbols: &Symbols) -> QualName {
        // The parts are collected last first. In `base[key]`, `base` waits until all of `key` is done.
        let (mut parts, mut waiting, mut current) = (Vec::new(), SmallVec::<[NameId; 4]>::new(), name);
        loop {
            let (part, next) = match self[current] {
                Name::Symbol(symbol) => (Part::Symbol(symbols[symbol].into()), None),
                Name::Literal(literal) => (Part::Literal(self.literal(literal).clone()), None),
                Name::Attribute { base, name } => (Part::Attribute(symbols[name].into()), Some(base)),
                Name::Item { base, key } => {
                    waiting.push(base);
                    (Part::Close, Some(key))
                }
            };
            parts.push(part);
            let Some(next) = next.or_else(|| waiting.pop().inspect(|_| parts.push(Part::Open))) else {
                break;
            };
            current = next;
        }
        parts.reverse();
        QualName { parts }
    }

    /// The id of `name`, if the tree has it.
    pub fn find(&self, name: &QualName, symbols: &Symbols) -> Option<NameId> {
        let mut open: SmallVec<[NameId; 4]> = smallvec![];
        for part in name.parts() {
            let step = match part {
                Part::Open => continue,
                Part::Symbol(name) => Name::Symbol(symbols.find(name)?),
                Part::Literal(value) => Name::Literal(self.literals.find(value)?),
                Part::Attribute(name) => Name::Attribute { base: open.pop()?, name: symbols.find(name)? },
                Part::Close => Name::Item { key: open.pop()?, base: open.pop()? },
            };
            open.push(self.get(step)?);
        }
        open.pop()
    }
}

impl Index<NameId> for Names {
    type Output = Name;

    fn index(&self, name: NameId) -> &Name {
        &self.names.values[name]
    }
}

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Debug)]
struct Interner<I, T> {
    values: Table<I, T>,
    ids: HashTable<I>,
}

impl<I: Id, T: Hash + Eq> Interner<I, T> {
    fn with_capacity(capacity: usize) -> Self {
        Self { values: Table::with_capacity(capacity), ids: HashTable::with_capacity(capacity) }
    }

    fn intern(&mut self, value: T) -> I {
        let Self { values, ids } = self;
        let entry =
            ids.entry(HASHER.hash_one(&value), |&id| values[id] == value, |&id| HASHER.hash_one(&values[id]));
        *entry.or_insert_with(|| values.push(value)).get()
    }

    fn find(&self, value: &T) -> Option<I> {
        self.ids.find(HASHER.hash_one(value), |&id| self.values[id] == *value).copied()
    }
}

impl<I: Id, T: Hash + Eq> Default for Interner<I, T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}
