//! Typed indices.

/// An index into a [`Table`](crate::Table). Define one with [`define_id!`](crate::define_id).
pub trait Id: Copy {
    /// The id of the entry at `index`.
    ///
    /// # Panics
    /// If `index` is `u32::MAX` or more.
    fn from_index(index: usize) -> Self;

    /// The position of the entry, from 0.
    fn index(self) -> usize;
}

/// Defines a four-byte [`Id`] type whose `Option` is also four bytes.
#[macro_export]
macro_rules! define_id {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident;) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(::std::num::NonZeroU32);

        impl $crate::Id for $name {
            #[inline]
            fn from_index(index: usize) -> Self {
                assert!(index < u32::MAX as usize, "too many ids");
                Self(::std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                write!(formatter, "{}({})", stringify!($name), $crate::Id::index(*self))
            }
        }
    };
}

define_id! {
    /// A node of a syntax tree. Nodes are numbered parents first.
    pub struct NodeId;
}
