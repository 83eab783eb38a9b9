//! Weak identity-keyed maps and compute-once entries.

#[cfg(feature = "python")]
pub mod cpython;
mod identity_map;
mod two_level;

pub use two_level::TwoLevelCache;
