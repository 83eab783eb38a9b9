//! The attributes that say nothing about behaviour: positions, documentation and Python's own caches.

use livescope_guard::SkippedNames;
use pyo3::prelude::*;

/// The attribute of a function in which `cached` keeps its results.
pub const STORE_ATTRIBUTE: &str = "__livescope_cached__";

/// Whose attributes are being listed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Bookkeeping {
    Instance,
    /// An object on which `functools.update_wrapper`, or the like, has noted where it comes from.
    Wrapper,
    EnumMember,
    Class,
    Module,
}

impl Bookkeeping {
    /// Whether the attribute is left out.
    #[inline]
    pub fn has(self, name: &Bound<'_, PyAny>) -> bool {
        self.names().has(name)
    }

    /// Annotations are listed here because they are read on their own.
    pub fn names(self) -> &'static SkippedNames {
        match self {
            Self::Instance => &SkippedNames(&[STORE_ATTRIBUTE]),
            Self::Wrapper => &SkippedNames(&[
                STORE_ATTRIBUTE,
                "__doc__",
                "__module__",
                "__qualname__",
                "__annotations__",
                "__annotate__",
            ]),
            Self::EnumMember => &SkippedNames(&[STORE_ATTRIBUTE, "_inverted_", "__doc__"]),
            Self::Class => &SkippedNames(&[
                STORE_ATTRIBUTE,
                "__doc__",
                "__module__",
                "__dict__",
                "__weakref__",
                "__firstlineno__",
                "__static_attributes__",
                "__slotnames__",
                "__annotations__",
                "__annotations_cache__",
                "__annotate__",
                "__annotate_func__",
                "_abc_impl",
                "_value2member_map_",
                "_hashable_values_",
                "_unhashable_values_",
                "_unhashable_values_map_",
            ]),
            Self::Module => &SkippedNames(&[
                STORE_ATTRIBUTE,
                "__doc__",
                "__name__",
                "__package__",
                "__loader__",
                "__spec__",
                "__file__",
                "__path__",
                "__cached__",
                "__builtins__",
                "__warningregistry__",
                "__annotations__",
                "__annotate__",
                "__conditional_annotations__",
            ]),
        }
    }
}
