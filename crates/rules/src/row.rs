//! What one row of the table can say about a class. It also holds for subclasses.

use pyo3::prelude::*;

use crate::Object;

/// An attribute that code may read, and the dotted path from the instance to the value that is then keyed. A step
/// that ends with `()` is called.
pub type HiddenAttribute = (&'static str, &'static str);

/// How the instances of one class are keyed.
#[derive(Clone, Copy)]
pub struct Row {
    /// What an instance holds besides its attributes.
    pub kind: Option<InstanceKind>,
    /// Attributes that are left out: caches, counters and addresses. A leading `*` matches any start.
    pub scratch: &'static [&'static str],
    /// The same among the members of a user's subclass, where a metaclass has put them.
    pub scratch_members: &'static [&'static str],
    /// What is keyed only if some code reads it, as an array's strides are.
    pub hidden: &'static [HiddenAttribute],
    /// Gives the content of an instance whose attributes do not show it.
    pub extractor: Option<Extractor>,
    /// Whether this instance only takes output, for a class of which only some do.
    pub is_output: Option<fn(&Object<'_>) -> PyResult<bool>>,
    /// The instance is its attributes, whatever its pickle or its `__wrapped__` says.
    pub is_read_directly: bool,
    /// Its pickle leaves out options that can be set later, so its public scalar attributes are keyed as well.
    pub has_unpickled_options: bool,
    /// What an instance holds that neither key nor guard covers.
    pub unwatched: Option<&'static str>,
}

/// What an instance holds besides its dictionary and slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InstanceKind {
    /// Nothing.
    Plain,
    /// A number, string or bytes.
    Scalar,
    /// A list's items.
    List,
    /// A tuple's items.
    Tuple,
    /// A dict's entries.
    Dict,
    /// A set's members.
    Set,
    /// Entries, in an order of their own.
    OrderedDict,
    /// Entries and a factory.
    DefaultDict,
    /// Items and a maximum length.
    Deque,
    /// It is these attributes, and no more.
    Fields(&'static [&'static str]),
    /// It is these attributes, and any that its user has put on it, as on a function.
    Wrapper(&'static [&'static str]),
    /// It is the function that it wraps, and any attributes that its user has put on it. It keeps results.
    Memoizer,
    /// It takes output, orders threads or runs jobs. Only these attributes can affect a result.
    Output(&'static [&'static str]),
    /// It is `os.environ`.
    Environment,
    /// It shows the one mapping that it refers to.
    MappingView,
    /// It never changes, and is what it pickles as.
    Frozen,
    /// Native state, which only its buffer or its pickle can tell.
    Native,
}

/// Gives the content of an instance, where its attributes do not show it or depend on how it is stored.
#[derive(Clone, Copy)]
pub struct Extractor {
    /// The function that does it.
    pub extract: for<'py> fn(&Object<'py>) -> Pieces<'py>,
    /// The attributes that the pieces stand for.
    pub replaces: &'static [&'static str],
    /// What a guard has to do about the pieces.
    pub mutability: Mutability,
}

/// `None` or an exception means that the instance is keyed in the default way. That is what happens with another
/// version of the library, which has other private names.
pub type Pieces<'py> = PyResult<Option<Vec<Piece<'py>>>>;

/// Gives the pieces of one level of a nested structure.
pub type Expand = for<'py> fn(&Object<'py>) -> PyResult<Vec<Piece<'py>>>;

/// How the pieces of an instance can change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mutability {
    /// In any way, so a guard extracts them again.
    Mutable,
    /// Never.
    Frozen,
    /// They stay the same objects, whose insides a guard watches as usual.
    SameObjects,
}

/// One piece of what an [`Extractor`] gives.
pub enum Piece<'py> {
    /// A value with no name.
    Value(Object<'py>),
    /// A value, which a change calls `.name`.
    Attribute(&'static str, Object<'py>),
    /// A key and its value, as a frame's label and column.
    Item(Object<'py>, Object<'py>),
    /// A buffer, which is hashed at once and then let go.
    Bytes(Object<'py>),
    /// The same, for memory that another object may share and code may write to.
    SharedBytes(Object<'py>),
    /// A part of a nested structure, and the function that gives its own pieces.
    Nested(Object<'py>, Expand),
    /// A cached transform. What is opaque in it is its own machinery, and blinds nothing.
    Transform(Object<'py>),
    /// The same for a dispatcher's compiler, which another dispatcher's guard leaves out.
    Compiler(Object<'py>),
    /// Something that no key can describe.
    Opaque(&'static str),
}

impl<'py> Piece<'py> {
    /// `object.name`
    pub(crate) fn of(object: &Object<'py>, name: &'static str) -> PyResult<Self> {
        Ok(Self::Attribute(name, object.getattr(name)?))
    }

    pub(crate) fn all_of(object: &Object<'py>, names: &[&'static str]) -> PyResult<Vec<Self>> {
        names.iter().map(|name| Self::of(object, name)).collect()
    }

    /// `str(object.name)`
    pub(crate) fn text_of(object: &Object<'py>, name: &'static str) -> PyResult<Self> {
        Ok(Self::Attribute(name, object.getattr(name)?.str()?.into_any()))
    }
}

type Extract = for<'py> fn(&Object<'py>) -> Pieces<'py>;

impl Row {
    /// It changes nothing.
    pub(crate) const DEFAULT: Self = Self {
        kind: None,
        scratch: &[],
        scratch_members: &[],
        hidden: &[],
        extractor: None,
        is_output: None,
        is_read_directly: false,
        has_unpickled_options: false,
        unwatched: None,
    };

    pub(crate) const fn of_kind(kind: InstanceKind) -> Self {
        Self { kind: Some(kind), ..Self::DEFAULT }
    }

    /// An instance is its attributes, but for these.
    pub(crate) const fn without(scratch: &'static [&'static str]) -> Self {
        Self { scratch, is_read_directly: true, ..Self::DEFAULT }
    }

    pub(crate) const fn data(extract: Extract, replaces: &'static [&'static str]) -> Self {
        Self::extracted(Extractor { extract, replaces, mutability: Mutability::Mutable })
    }

    pub(crate) const fn frozen_data(extract: Extract, replaces: &'static [&'static str]) -> Self {
        Self::extracted(Extractor { extract, replaces, mutability: Mutability::Frozen })
    }

    pub(crate) const fn options(extract: Extract, replaces: &'static [&'static str]) -> Self {
        Self::extracted(Extractor { extract, replaces, mutability: Mutability::SameObjects })
    }

    const fn extracted(extractor: Extractor) -> Self {
        Self { extractor: Some(extractor), ..Self::DEFAULT }
    }

    pub(crate) const fn scratch(self, scratch: &'static [&'static str]) -> Self {
        Self { scratch, ..self }
    }

    pub(crate) const fn hiding(self, hidden: &'static [HiddenAttribute]) -> Self {
        Self { hidden, ..self }
    }

    pub(crate) const fn unwatched(self, what: &'static str) -> Self {
        Self { unwatched: Some(what), ..self }
    }
}
