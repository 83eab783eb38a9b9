//! Maps whose keys are held weakly and compared by identity.

#[cfg(feature = "python")]
pub mod cpython;
mod identity_map;
mod two_level;

pub use two_level::TwoLevelCache;
