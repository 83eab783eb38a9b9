//! What one row of the table can say about a class. It also holds for subclasses.

use pyo3::prelude::*;

use crate::cpython::walk::Object;
use crate::cpython::walk::values::layout::Contents;

/// An attribute that code may read, and the dotted path from the instance to what then counts. A step that
/// ends with `()` is called.
pub(crate) type HiddenAttribute = (&'static str, &'static str);

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub contents: Option<Contents>,
    /// Attributes that count for nothing: caches, counters and addresses. A leading `*` stands for any start.
    pub scratch: &'static [&'static str],
    /// The same among the members of a user's subclass, where a metaclass has put them.
    pub scratch_members: &'static [&'static str],
    /// What counts only if some code reads it, as an array's strides do.
    pub hidden: &'static [HiddenAttribute],
    pub reader: Option<Reader>,
    /// The instance is its attributes, whatever its pickle or its `__wrapped__` says.
    pub is_read_directly: bool,
    /// What an instance holds that the guard cannot see.
    pub unwatched: Option<&'static str>,
}

/// Gives the parts of an instance, where its attributes do not show them or depend on how it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub read: Read,
    /// The attributes that the parts stand for. The guard only watches that they are not replaced.
    pub replaces: &'static [&'static str],
    pub kind: ReaderKind,
}

pub(crate) type Read = for<'py> fn(&Object<'py>) -> Parts<'py>;

/// `None` or an exception sends the instance along the general route. Another version of the library, with
/// other private names, ends up there.
pub(crate) type Parts<'py> = PyResult<Option<Vec<Part<'py>>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReaderKind {
    /// The parts may change in place, where the guard cannot see it.
    Data,
    /// They never change, so the guard needs none of them.
    FrozenData,
    /// They are not replaced, but may lead to functions and settings that the guard must watch.
    Settings,
}

/// One piece of what a [`Reader`] gives.
pub(crate) enum Part<'py> {
    /// A value, which a change calls `.name`.
    Attribute(&'static str, Object<'py>),
    /// A key and its value, as a frame's label and column.
    Item(Object<'py>, Object<'py>),
    /// A buffer, which is hashed at once and then let go.
    Bytes(Object<'py>),
    /// The same, for memory that another object may share and code may write to.
    SharedBytes(Object<'py>),
    /// A schema of pydantic-core.
    Schema(Object<'py>),
    /// Something that no key can describe.
    Opaque(&'static str),
}

impl<'py> Part<'py> {
    /// `object.name`
    pub fn of(object: &Object<'py>, name: &'static str) -> PyResult<Self> {
        Ok(Self::Attribute(name, object.getattr(name)?))
    }

    pub fn all_of(object: &Object<'py>, names: &[&'static str]) -> PyResult<Vec<Self>> {
        names.iter().map(|name| Self::of(object, name)).collect()
    }

    /// `str(object.name)`
    pub fn text_of(object: &Object<'py>, name: &'static str) -> PyResult<Self> {
        Ok(Self::Attribute(name, object.getattr(name)?.str()?.into_any()))
    }
}

impl Row {
    /// It changes nothing.
    pub const GENERAL: Self = Self {
        contents: None,
        scratch: &[],
        scratch_members: &[],
        hidden: &[],
        reader: None,
        is_read_directly: false,
        unwatched: None,
    };

    pub const fn holding(contents: Contents) -> Self {
        Self { contents: Some(contents), ..Self::GENERAL }
    }

    /// An instance is its attributes, but for these.
    pub const fn without(scratch: &'static [&'static str]) -> Self {
        Self { scratch, is_read_directly: true, ..Self::GENERAL }
    }

    pub const fn data(read: Read, replaces: &'static [&'static str]) -> Self {
        Self { reader: Some(Reader { read, replaces, kind: ReaderKind::Data }), ..Self::GENERAL }
    }

    pub const fn frozen_data(read: Read, replaces: &'static [&'static str]) -> Self {
        Self { reader: Some(Reader { read, replaces, kind: ReaderKind::FrozenData }), ..Self::GENERAL }
    }

    pub const fn settings(read: Read, replaces: &'static [&'static str]) -> Self {
        Self { reader: Some(Reader { read, replaces, kind: ReaderKind::Settings }), ..Self::GENERAL }
    }

    pub const fn scratch(self, scratch: &'static [&'static str]) -> Self {
        Self { scratch, ..self }
    }

    pub const fn hiding(self, hidden: &'static [HiddenAttribute]) -> Self {
        Self { hidden, ..self }
    }

    pub const fn unwatched(self, what: &'static str) -> Self {
        Self { unwatched: Some(what), ..self }
    }
}
