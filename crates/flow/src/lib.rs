//! Control flow of Python code: liveness, reaching definitions, definite assignment, and the variables that an
//! `if` or a loop takes, yields and carries. It knows nothing of values.
//!
//! ```
//! use livescope_activity::Activity;
//! use livescope_flow::Flow;
//! use livescope_syntax::{Kind, parse_module};
//!
//! let tree = parse_module("def f(items):\n  total = 0\n  for x in items:\n    total += x\n  return total\n")?;
//! let flow = Flow::of(&tree, &Activity::of(&tree))?;
//! let each = tree.nodes().find(|&node| tree.kind(node) == Kind::For).unwrap();
//! let block = flow.block(each).unwrap();
//! assert_eq!(flow.names(&block.inputs), ["items", "total"]);
//! assert_eq!(flow.names(&block.carried), ["total"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The analyses are conservative: any operation may raise, a `with` may suppress the exception, and a nested
//! function that escapes may run at any time after it is created.
//!
//! The [`graph`] comes from the same walk as the scopes, and [`Activity::graphs`] has it.
//!
//! [`Activity::graphs`]: livescope_activity::Activity::graphs

mod block;
mod closures;
mod exits;
mod flow;
mod frame;
mod liveness;
mod reaching;
mod statement;
mod variables;

pub use block::Block;
pub use exits::{Exit, is_block};
pub use flow::{Error, Flow, MAX_LOOP_DEPTH};
pub use livescope_activity::graph;
pub use variables::{Definition, DefinitionId, Variable, VariableId};
