//! How the fields of each kind of node are laid out.

use crate::Kind;
use crate::generated::kinds::LAYOUTS;

pub(crate) struct Layout {
    pub kind: Kind,
    pub name: &'static str,
    pub family: &'static str,
    pub has_positions: bool,
    pub fields: &'static [Field],
}

pub(crate) struct Field {
    pub name: &'static str,
    pub field_type: FieldType,
    pub count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldType {
    /// A node of the named family.
    Node(&'static str),
    /// A member of the family of tags with this index, such as `Load` or `Add`.
    Tag(usize),
    Text,
    Int,
    Constant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    One,
    Optional,
    List,
    ListOfOptionals,
}

impl Field {
    pub const fn new(name: &'static str, field_type: FieldType, count: Count) -> Self {
        Self { name, field_type, count }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.count, Count::List | Count::ListOfOptionals)
    }
}

impl Kind {
    /// Whether this is a kind of `ast.stmt`.
    pub fn is_statement(self) -> bool {
        self.layout().family == "stmt"
    }

    pub(crate) fn layout(self) -> &'static Layout {
        &LAYOUTS[self as usize]
    }
}
