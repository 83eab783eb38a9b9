//! What code does with its reads, beyond what the table of reads can say.

use livescope_activity::ReadId;
use livescope_qual_names::LiteralId;
use livescope_syntax::{Position, Symbol};
use smallvec::SmallVec;

/// Facts about a code and all that is nested in it. Ids are those of its `Reads`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Details {
    /// False if the code has an unknown opcode, or is unlike what a compiler makes. Every name in it is then
    /// treated as a read that escapes and may be reassigned, and nothing else is known.
    pub is_understood: bool,
    /// Whether a tool has put a non-literal object among the constants. The digest does not cover it.
    pub has_foreign_constants: bool,
    /// Each call of a read or of a method.
    pub calls: Vec<Call>,
    /// Each `key in container` whose container is a read.
    pub memberships: Vec<Membership>,
    /// The attributes that are loaded, stored or deleted on values that are not reads, as in `f().x`. Each once.
    pub attributes: Vec<Symbol>,
    /// The reads that are changed in place: the `a` of `a.n = 1`, `del a[k]` and `a += b`.
    pub stored: Vec<ReadId>,
    /// The callees whose result is passed on, returned or stored: the `f` of `g(f())`, but not of `f().x`.
    pub escaping_results: Vec<ReadId>,
    /// The names under which nested functions are stored with no decorator.
    pub plain_definitions: Vec<Symbol>,
    /// The globals and free variables that are stored to or deleted. Each once.
    pub rebound: Vec<Rebound>,
    /// Where the statement of each of the reads' imports starts.
    pub import_positions: Vec<Position>,
}

/// `callee(arguments, name=keyword)`
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What is called.
    pub callee: Callee,
    /// Those given by position.
    pub arguments: SmallVec<[Argument; 2]>,
    /// Those given by name.
    pub keywords: Box<[(Symbol, Argument)]>,
    /// Whether the arguments are unpacked from `*` or `**`, so that none is listed.
    pub is_starred: bool,
}

/// What a [`Call`] calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Callee {
    /// `os.getenv(...)`
    Read(ReadId),
    /// `load().query(...)`: an attribute of a computed value.
    Method(Symbol),
}

/// One argument of a call, or the left side of `in`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// A number, a string or the like, in the reads' names.
    Literal(LiteralId),
    /// The value of a read that the code uses for nothing else.
    Read(ReadId),
    /// Anything else.
    Computed,
}

/// `key in container` or `key not in container`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Membership {
    /// What is looked for.
    pub key: Argument,
    /// The container. The code uses this read for nothing else.
    pub container: ReadId,
}

/// A variable from outside that the code binds or unbinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rebound {
    /// Its name, mangled.
    pub name: Symbol,
    /// Whether it is in the closure, rather than a global.
    pub is_free: bool,
}
