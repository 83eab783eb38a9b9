//! Which variable an identifier means, by the rules of CPython's `symtable.c`.
//!
//! - A *scope* is a block of code with variables of its own.
//! - A *slot* is one variable. All the identifiers that mean it lead to the same slot.
//! - A *frame* is a scope that runs at a time of its own, with the scopes in it that run at once.
//!
//! ```python
//! def f(x):                  # a scope and a frame, with the slot of `x`
//!     class K:               # a scope in the frame of `f`, with another slot `x`
//!         x = 1
//!         def m(): return x  # a scope and a frame; it skips the class, and means the `x` of `f`
//! ```

use ahash::AHashMap;
use livescope_anno::{Id, NodeId, Table, define_id};
use livescope_syntax::Symbol;

use crate::access::{AccessId, Source};

define_id! {
    /// A [`Scope`].
    pub struct ScopeId;
}

define_id! {
    /// The storage of one variable.
    pub struct SlotId;
}

/// A block of code with variables of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scope {
    /// What sort of block it is.
    pub kind: ScopeKind,
    /// The node that opens it.
    pub node: NodeId,
    /// The scope around it.
    pub parent: Option<ScopeId>,
    pub(crate) frame: ScopeId,
    /// The outermost frame around it, below the top. Each is analysed as if it were called on its own.
    pub(crate) unit: ScopeId,
}

impl Scope {
    /// The scope in whose frame this one runs: the nearest, itself included, that runs at a time of its own.
    pub fn frame(&self) -> ScopeId {
        self.frame
    }
}

/// What sort of block a [`Scope`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScopeKind {
    /// A module, or whatever surrounds the root of the tree.
    Top,
    /// A `def` or a lambda.
    Function,
    /// A class body.
    Class,
    /// A comprehension or a generator expression.
    Comprehension,
    /// Type parameters, one of their bounds, the value of a `type` statement, or a deferred annotation.
    Annotation,
}

/// What a scope says about an identifier. A greater one overrides a lesser.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Declaration {
    #[default]
    None,
    Bound,
    Nonlocal,
    Global,
}

/// The storage of one variable.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub name: Symbol,
    pub scope: ScopeId,
    /// Declared `global`, so a closure variable of the same name is not meant.
    pub is_global: bool,
    pub is_parameter: bool,
    pub last_write: Option<AccessId>,
    /// `Computed` unless the variable has exactly one binding.
    pub source: Source,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    declaration: Declaration,
    slot: Option<SlotId>,
}

pub(crate) struct Scopes {
    pub scopes: Table<ScopeId, Scope>,
    pub slots: Table<SlotId, Slot>,
    entries: AHashMap<(ScopeId, Symbol), Entry>,
    /// Variables that a scope holds only for the scopes inside it: the top's declared globals, and `__class__`.
    for_inner_scopes: AHashMap<(ScopeId, Symbol), SlotId>,
}

pub(crate) fn top() -> ScopeId {
    ScopeId::from_index(0)
}

impl Scopes {
    pub fn new(root: NodeId, identifiers: usize) -> Self {
        let mut scopes = Table::with_capacity(4);
        scopes.push(Scope { kind: ScopeKind::Top, node: root, parent: None, frame: top(), unit: top() });
        let entries = AHashMap::with_capacity(identifiers * 3 / 2);
        Self { scopes, slots: Table::with_capacity(identifiers), entries, for_inner_scopes: AHashMap::new() }
    }

    pub fn open(&mut self, kind: ScopeKind, node: NodeId, parent: ScopeId, runs_later: bool) -> ScopeId {
        let Scope { mut frame, mut unit, .. } = self.scopes[parent];
        if runs_later {
            frame = self.scopes.next_id();
            unit = if unit == top() { frame } else { unit };
        }
        self.scopes.push(Scope { kind, node, parent: Some(parent), frame, unit })
    }

    pub fn declare(&mut self, scope: ScopeId, name: Symbol, declaration: Declaration) {
        let entry = self.entries.entry((scope, name)).or_default();
        entry.declaration = entry.declaration.max(declaration);
    }

    /// `__class__`: a class has it for the functions inside, and does not see it itself.
    pub fn declare_class_cell(&mut self, class: ScopeId, name: Symbol) {
        self.slot_for_inner_scopes(class, name);
    }

    pub fn binds(&self, scope: ScopeId, name: Symbol) -> bool {
        self.entry(scope, name).declaration == Declaration::Bound
    }

    /// The variable that `name` means in `scope`. Every declaration must have been made.
    pub fn look_up(&mut self, scope: ScopeId, name: Symbol) -> SlotId {
        let entry = self.entry(scope, name);
        if let Some(slot) = entry.slot {
            return slot;
        }
        let slot = match entry.declaration {
            Declaration::Global => self.slot_for_inner_scopes(top(), name),
            _ if scope == top() => self.add_slot(scope, name, false),
            Declaration::Bound => self.add_slot(scope, name, false),
            _ => self.look_outside(scope, name),
        };
        self.entries.insert((scope, name), Entry { slot: Some(slot), ..entry });
        slot
    }

    fn look_outside(&mut self, mut scope: ScopeId, name: Symbol) -> SlotId {
        let mut sees_class = true;
        while let Some(parent) = self.scopes[scope].parent {
            sees_class &= self.scopes[scope].kind == ScopeKind::Annotation;
            scope = parent;
            let is_declared =
                matches!(self.entry(scope, name).declaration, Declaration::Bound | Declaration::Global);
            let is_class = self.scopes[scope].kind == ScopeKind::Class;
            if is_declared && (!is_class || sees_class) {
                break;
            }
            if is_class && let Some(&cell) = self.for_inner_scopes.get(&(scope, name)) {
                return cell;
            }
        }
        self.look_up(scope, name)
    }

    fn entry(&self, scope: ScopeId, name: Symbol) -> Entry {
        self.entries.get(&(scope, name)).copied().unwrap_or_default()
    }

    fn slot_for_inner_scopes(&mut self, scope: ScopeId, name: Symbol) -> SlotId {
        if let Some(&slot) = self.for_inner_scopes.get(&(scope, name)) {
            return slot;
        }
        let slot = self.add_slot(scope, name, scope == top());
        self.for_inner_scopes.insert((scope, name), slot);
        slot
    }

    pub fn add_slot(&mut self, scope: ScopeId, name: Symbol, is_global: bool) -> SlotId {
        self.slots.push(Slot {
            name,
            scope,
            is_global,
            is_parameter: false,
            last_write: None,
            source: Source::Computed,
        })
    }

    pub fn declared_global(&self, name: Symbol) -> Option<SlotId> {
        self.for_inner_scopes.get(&(top(), name)).copied()
    }

    /// Whether the variable is in a class's namespace, where a read falls back on the globals.
    pub fn is_class_member(&self, slot: SlotId) -> bool {
        let Slot { scope, name, .. } = self.slots[slot];
        self.scopes[scope].kind == ScopeKind::Class
            && self.for_inner_scopes.get(&(scope, name)) != Some(&slot)
    }
}
