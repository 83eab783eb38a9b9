//! Converts Python's control flow to calls of a compiler's back end, so that it runs on traced values.
//!
//! A function has two converted forms. Both call a *runtime* object, `ls__`, and name each statement or expression
//! by the id of its node.
//!
//! The *direct* form is the user's own code, with hooks. On plain values it runs as written, in one frame. When a
//! hook meets a traced value, it runs the whole statement itself, and the direct code skips it:
//!
//! ```python
//! def f(x):
//!     frame__ = ls__.enter(lambda: (x,))   # gives the runtime the cells of the variables
//!     if ls__.test(frame__, 3, x < 0):
//!         x = -x
//!     return x
//! ```
//!
//! To do so the runtime uses *pieces*: small functions over the same cells, which it can hand to the back end. A
//! piece holds no nested block, so all pieces together are as large as the function. Each is compiled on first use.
//!
//! ```python
//! def piece_7(ls__, frame__):
//!     nonlocal x
//!     x = -x
//! ```
//!
//! A jump under a traced condition becomes a flag. So each block is cut into *segments*, after every statement that
//! may jump, and each later segment runs under the condition that no jump is pending.
//!
//! ```
//! use livescope_convert::Program;
//!
//! let module = livescope_syntax::parse_module("def f(x):\n    if x < 0:\n        x = -x\n    return x\n")?;
//! let program = Program::of_module(&module).unwrap();
//! assert!(program.direct().symbols().find("ls__").is_some());
//! assert_eq!(program.piece_nodes().count(), 1);
//! # Ok::<(), livescope_syntax::Error>(())
//! ```
//!
//! The `python` feature adds the runtime, and `cpython::convert`.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "python"), allow(dead_code))]

#[cfg(feature = "python")]
pub mod cpython;
mod liveness;
mod outline;
mod program;
mod region;
mod rewrite;

pub use program::{Piece, Program};
