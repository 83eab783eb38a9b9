//! Maps keyed by Python objects.

mod buckets;
mod flight;
mod lock;
mod weak_key;
mod weak_map;

pub use buckets::{Buckets, code_key, unbound_key};
pub use flight::{Lead, Turn, take_turn};
pub use lock::Lock;
pub use weak_map::WeakMap;
