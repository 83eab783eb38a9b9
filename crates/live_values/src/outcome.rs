//! The outcome of one read.

use std::fmt;

use livescope_namespace::Lookup;

/// The kind of variable at the root of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A global, or a name that is not defined anywhere.
    Global,
    /// A builtin.
    Builtin,
    /// A variable of a function around this one.
    Closure,
    /// A name that the caller replaced.
    Literal,
    /// A parameter of the function, or of one nested in it.
    Parameter,
    /// Any other variable that the function, or something nested in it, binds.
    Local,
}

/// Why a read has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// No global or builtin has the name.
    Undefined,
    /// The closure's cell is empty.
    Unbound,
    /// It is a parameter, and no value was given.
    Argument,
    /// It is computed at run time.
    Local,
    /// The function may have stored to it, or to a prefix of it, first.
    Reassigned,
    /// The object has no such attribute.
    NoAttribute,
    /// The container has no such item.
    NoItem,
    /// Finding it would run code that was not allowed to.
    RunsCode,
    /// The code that was allowed to run raised an exception.
    Raised,
}

/// A value, or why there is none.
pub type Found<V> = Result<V, Reason>;

/// The outcome of one read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome<V> {
    /// The kind of variable at its root.
    pub kind: Kind,
    /// The value, or why there is none.
    pub value: Found<V>,
    /// The class of the value, where only that is known.
    pub class: Option<V>,
    /// For a value that was found on a class, why the instance itself is not known.
    pub(crate) instance_reason: Option<Reason>,
}

impl<V> Outcome<V> {
    /// An outcome with no known class.
    pub fn new(kind: Kind, value: Found<V>) -> Self {
        Self { kind, value, class: None, instance_reason: None }
    }

    /// Whether the value was found on the root's class, not on the object.
    pub fn via_type(&self) -> bool {
        self.instance_reason.is_some()
    }

    /// The same outcome, with its values converted.
    pub fn map<W>(self, convert: impl Fn(V) -> W) -> Outcome<W> {
        let Self { kind, value, class, instance_reason } = self;
        Outcome { kind, value: value.map(&convert), class: class.map(&convert), instance_reason }
    }
}

impl Kind {
    /// The name that Python and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Builtin => "builtin",
            Self::Closure => "closure",
            Self::Literal => "literal",
            Self::Parameter => "parameter",
            Self::Local => "local",
        }
    }
}

impl Reason {
    /// The name that Python and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Undefined => "undefined",
            Self::Unbound => "unbound",
            Self::Argument => "argument",
            Self::Local => "local",
            Self::Reassigned => "reassigned",
            Self::NoAttribute => "no_attribute",
            Self::NoItem => "no_item",
            Self::RunsCode => "runs_code",
            Self::Raised => "raised",
        }
    }

    /// Converts a look-up's result. `self` is the reason to give if the attribute or item is missing.
    #[inline]
    pub fn if_missing<V, E>(self, lookup: Lookup<V, E>) -> Found<V> {
        match lookup {
            Lookup::Found(value) => Ok(value),
            Lookup::Missing => Err(self),
            Lookup::Raised(_) => Err(Self::Raised),
            _ => Err(Self::RunsCode),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
