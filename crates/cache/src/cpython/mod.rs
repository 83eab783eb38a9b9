//! Maps keyed by Python objects.

mod buckets;
mod weak_key;
mod weak_map;

pub use buckets::{Buckets, code_key, unbound_key};
pub use weak_map::WeakMap;
