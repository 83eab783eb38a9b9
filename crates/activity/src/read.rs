//! A read, and the variable at its root.

use livescope_anno::{NodeId, define_id};
use livescope_qual_names::{LiteralId, NameId};
use livescope_syntax::{Position, Symbol};

define_id! {
    /// A [`Read`]. They are numbered in source order, but for those of a cache key.
    pub struct ReadId;
}

define_id! {
    /// A [`Variable`].
    pub struct VariableId;
}

/// One read of a qualified name. `a.b.c` is three.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Read {
    /// The expression; `None` for a read that came from bytecode.
    pub node: Option<NodeId>,
    /// The name as written.
    pub name: NameId,
    /// Where it starts.
    pub position: Position,
    /// Just after its end. In bytecode that has no columns for it, this is `position`.
    pub end: Position,
    /// How its value is got.
    pub step: Step,
    /// Whether the code may have stored to this name, or deleted it, first. Prefixes have their own flag.
    pub reassigned: bool,
    /// What the code does with the value.
    pub usage: Usage,
    /// An earlier read, in the order of evaluation, that is sure to give the same result.
    pub same_as: Option<ReadId>,
}

/// How the value of a [`Read`] is got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Step {
    /// `x`
    Variable(VariableId),
    /// `base.name`
    Attribute {
        /// The object.
        base: ReadId,
        /// The attribute, mangled.
        name: Symbol,
    },
    /// `base[key]`
    Item {
        /// The container.
        base: ReadId,
        /// The key.
        key: Key,
    },
}

/// The key of a subscript.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// `table["k"]`
    Literal(LiteralId),
    /// `table[k]`
    Read(ReadId),
}

/// What code does with a value that it has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// `x.a`: it is the base of a longer read.
    Base,
    /// `x()`
    Called,
    /// `y = x`, where `y` has no other binding, so its reads lead back here.
    Aliased,
    /// `x.a = 1` or `del x[k]`
    StoredInto,
    /// Anything else.
    Escapes,
}

/// The root of a chain of reads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name, mangled.
    pub name: Symbol,
    /// Where its value comes from.
    pub origin: Origin,
    /// It is a member of a class whose body reads it: while it is unbound, the global is read instead.
    pub in_class_body: bool,
}

/// Where the value of a [`Variable`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The closure, else the globals, else the builtins.
    Outer,
    /// The globals, else the builtins.
    Global,
    /// A parameter of an outermost function.
    Parameter,
    /// A parameter of a nested function.
    InnerParameter,
    /// It is computed at run time.
    Local,
    /// Its one binding is `x = <this read>`.
    Alias(ReadId),
    /// Its one binding is `x = <this read>(...)`.
    Instance(ReadId),
    /// Its one binding is the [`Import`] with this index.
    Import(usize),
}

/// One name of an `import` statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Import {
    /// The dotted name, without leading dots. It is empty in `from . import a`.
    pub module: String,
    /// The number of leading dots.
    pub level: u32,
    /// The `b` of `from a import b`.
    pub member: Option<Symbol>,
    /// `import a.b` binds `a`, where `import a.b as c` binds `a.b`.
    pub binds_top_package: bool,
    /// The variable that it binds, mangled; `None` if bytecode does something else with it.
    pub variable: Option<Symbol>,
}

impl Step {
    /// The read that this one extends.
    pub fn base(self) -> Option<ReadId> {
        match self {
            Self::Variable(_) => None,
            Self::Attribute { base, .. } | Self::Item { base, .. } => Some(base),
        }
    }
}
