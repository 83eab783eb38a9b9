//! The attributes that say nothing about behaviour: positions, documentation and Python's own caches.

use livescope_dispatch::cpython::STORE_ATTRIBUTE;
use pyo3::prelude::*;
use pyo3::types::PyString;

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
        let Some(name) = name.cast_exact::<PyString>().ok().and_then(|name| name.to_str().ok()) else {
            return false;
        };
        name.starts_with('_') && (name == STORE_ATTRIBUTE || self.names().contains(&name))
    }

    /// Annotations are listed here because they are read on their own.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Instance => &[],
            Self::Wrapper => &["__doc__", "__module__", "__qualname__", "__annotations__", "__annotate__"],
            Self::EnumMember => &["_inverted_", "__doc__"],
            Self::Class => &[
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
            ],
            Self::Module => &[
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
            ],
        }
    }
}
