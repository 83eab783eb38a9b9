//! One use of a variable, or of something reached from one.

use livescope_anno::{NodeId, define_id};
use livescope_qual_names::{LiteralId, NameId};
use livescope_syntax::Symbol;

use crate::scopes::SlotId;
use crate::{ScopeId, Usage};

define_id! {
    /// An [`Access`]. They are numbered in the order of evaluation.
    pub struct AccessId;
}

/// One use of a variable, or of an attribute or item reached from one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access {
    /// The expression; for a name that has none, the `def`, `arg`, `alias`, handler or pattern.
    pub node: NodeId,
    /// The name as written. `table[f()]` has none, nor has the `__module__` that a class starts with.
    pub name: Option<NameId>,
    /// What is done with it.
    pub mode: Mode,
    /// The scope whose variable it means. For `:=` that is outside any comprehension.
    pub scope: ScopeId,
    /// Whether a store to this very place may come first. Stores to its prefixes do not count.
    pub is_modified: bool,
    pub(crate) target: Target,
    pub(crate) usage: Usage,
    /// The frame that runs it. That is not the frame of `scope` for a `:=` in a generator expression.
    pub(crate) frame: ScopeId,
}

/// What an [`Access`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `print(x)`; also the first half of `x += 1`
    Read,
    /// `x = 1`, `def x`, `import x`, `case x`
    Store,
    /// `del x`
    Delete,
    /// `x: int`
    Annotate,
    /// `def f(x)`
    Parameter,
    /// `global x`
    Global,
    /// `nonlocal x`
    Nonlocal,
}

/// What an access reads or stores. Identifiers are mangled here.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// `slot` is filled in once every scope is complete.
    Variable {
        name: Symbol,
        slot: Option<SlotId>,
        source: Source,
    },
    Attribute {
        base: AccessId,
        name: Symbol,
    },
    Item {
        base: AccessId,
        key: AccessKey,
    },
}

/// The key of a subscript, which need not have a name.
#[derive(Clone, Copy, Debug)]
pub enum AccessKey {
    /// `table[0]`
    Literal(LiteralId),
    /// `table[k]`
    Read(AccessId),
    /// `table[f()]`
    Computed,
}

/// What a store puts in a variable.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Anything else.
    Computed,
    /// `x = a.b`
    Alias(AccessId),
    /// `x = a.b(...)`
    Instance(AccessId),
    /// The import with this index.
    Import(u32),
}

impl Access {
    /// The variable itself; `None` for an attribute or an item.
    #[doc(hidden)]
    pub fn slot(&self) -> Option<SlotId> {
        match self.target {
            Target::Variable { slot, .. } => slot,
            _ => None,
        }
    }

    /// The scope of the frame that runs it.
    pub fn frame(&self) -> ScopeId {
        self.frame
    }

    /// Whether it is a store or a deletion.
    pub fn is_write(&self) -> bool {
        matches!(self.mode, Mode::Store | Mode::Delete)
    }
}
