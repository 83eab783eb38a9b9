//! [`Cached`] and [`Dispatcher`].
//!
//! ```python
//! lower = livescope.cached(transform)
//! lower(kernel, 2, activation=relu)
//! ```
//!
//! | term | meaning | here |
//! | --- | --- | --- |
//! | target | the function that is transformed or compiled | `kernel` |
//! | key parts | the other values that tell one call from another | `2`, `"activation"`, `relu` |
//! | guard | says whether all that one function uses is unchanged; entries share it | one for `kernel`, one for `relu` |
//! | entry | a result, with its key parts and its guards | |
//! | table | finds the entries of one cache, and evicts them | belongs to `lower` |
//! | store | owns entries, as the garbage collector sees it | an attribute of `kernel` |

mod cached;
mod dispatcher;
mod entry;
mod guard;
mod key;
mod store;
mod table;
mod vectorcall;

pub use cached::Cached;
pub use dispatcher::Dispatcher;
pub use guard::{Guard, GuardMaker, Role};
#[doc(hidden)]
pub use store::STORE_ATTRIBUTE;

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;
