//! [`Cached`] and [`Dispatcher`].
//!
//! ```python
//! lower = livescope.cached(transform)
//! lower(kernel, 2, activation=relu)
//! ```
//!
//! | term | meaning | here |
//! | --- | --- | --- |
//! | compiler | what makes the results | `transform` |
//! | target | the function that is transformed or compiled | `kernel` |
//! | key parts | the other values that tell one call from another | `2`, `"activation"`, `relu` |
//! | guard | says whether all that one object uses is unchanged; entries share it | one each for `transform`, `kernel` and `relu` |
//! | entry | a result, with its key parts and its guards | |
//! | table | finds the entries of one cache, and evicts them | belongs to `lower` |
//! | store | owns entries, as the garbage collector sees it | an attribute of `kernel` |

mod cache;
mod cached;
mod compiler;
mod dispatcher;
mod entry;
mod equality;
mod key;
mod lru;
mod shared_guard;
mod shortcut;
mod store;
mod table;
mod vectorcall;
mod weak_values;

pub use cached::Cached;
pub use dispatcher::Dispatcher;
pub use shortcut::Shortcut;

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;
