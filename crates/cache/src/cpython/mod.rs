//! Maps keyed by Python objects.

mod lock;
mod weak_key;
mod weak_map;

pub use lock::Lock;
pub use weak_map::WeakMap;
