//! Node ids and typed side tables, so that facts sit beside a syntax tree.
//!
//! A pass never changes the tree. It fills a [`Table`] when it has a fact for every id, and an
//! [`Annotations`] when only some nodes have one.
//!
//! ```
//! use livescope_anno::{Annotations, NodeId, Table};
//!
//! let mut kinds: Table<NodeId, &str> = Table::new();
//! let (call, name) = (kinds.push("Call"), kinds.push("Name"));
//!
//! let mut is_local = Annotations::new();
//! is_local.set(name, true);
//! assert_eq!((kinds[name], is_local.get(name), is_local.get(call)), ("Name", Some(&true), None));
//! ```

mod annotations;
mod components;
mod id;
mod shared_set;
mod table;

pub use annotations::Annotations;
#[doc(hidden)]
pub use components::for_each_component;
pub use id::{Id, NodeId};
#[doc(hidden)]
pub use shared_set::SharedSet;
pub use table::Table;
