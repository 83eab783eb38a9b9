//! Scopes, reads and writes of Python code, and where a name may have been reassigned.
//!
//! ```
//! use livescope_activity::Activity;
//!
//! let tree = livescope_syntax::parse_module("def f(a):\n    while a:\n        a = step(a)\n")?;
//! let reads = Activity::of(&tree).into_reads(&tree);
//! let found: Vec<_> = reads.iter().map(|(id, read)| (reads.qual_name(id).to_string(), read.reassigned)).collect();
//! assert_eq!(found, [("a".into(), true), ("step".into(), false), ("a".into(), true)]);
//! # Ok::<(), livescope_syntax::Error>(())
//! ```

mod access;
mod activity;
#[doc(hidden)]
pub mod builder;
mod from_accesses;
pub mod graph;
mod options;
mod order;
mod places;
mod read;
mod reads;
mod reassigned;
mod regions;
mod scopes;
mod uses;
mod walk;

pub use access::{Access, AccessId, Mode};
pub use activity::{Activity, Facts};
pub use options::Options;
pub use read::{Import, Key, Origin, Read, ReadId, Step, Usage, Variable, VariableId};
pub use reads::Reads;
pub use regions::{Region, RegionId, Regions, Role};
#[doc(hidden)]
pub use scopes::SlotId;
pub use scopes::{Scope, ScopeId, ScopeKind};
pub use uses::Uses;
