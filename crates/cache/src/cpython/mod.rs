//! Maps keyed by Python objects.

mod buckets;
mod entry;
mod exit;
mod flight;
mod lock;
mod method;
mod once;
mod weak_key;
mod weak_map;

pub use buckets::{Buckets, code_key, unbound_key};
#[doc(hidden)]
pub use entry::enter;
#[doc(hidden)]
pub use exit::park_at_exit;
#[doc(hidden)]
pub use flight::{Lead, Turn, take_turn};
#[doc(hidden)]
pub use lock::Lock;
#[doc(hidden)]
pub use method::{is_method, method_class, method_parts};
#[doc(hidden)]
pub use once::Once;
pub use weak_map::WeakMap;
