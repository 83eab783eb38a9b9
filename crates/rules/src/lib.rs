//! What livescope knows about particular libraries. It goes by names, and needs none of them installed.
//!
//! ```python
//! a = pandas.DataFrame({"n": [1], "m": [2]})
//! b = pandas.DataFrame({"n": [1]}); b["m"] = [2]
//! ```
//!
//! By default an object is keyed by its attributes, or else by its pickle. That would give `a` and `b` two keys,
//! since pandas stores them differently. A `Row` corrects the default for one class. It names the attributes that
//! are *scratch* (caches and counters), or an `Extractor` that gives the object's real content, here one array for
//! each column. An attribute that a row does not name is still keyed, so a new version of a library cannot hide one.
//!
//! `row()` finds a class's row. The modules hold the facts that are not about one class.

#![cfg(feature = "python")]

pub mod calls;
pub mod environment;
pub mod extensions;
pub mod generated;
pub mod inner_pickles;
pub mod memoized;
pub mod outputs;
pub mod padding;
pub mod settings;

mod arrays;
mod frames;
mod models;
mod row;
mod standard;
mod table;

pub use row::{Expand, Extractor, HiddenAttribute, InstanceKind, Mutability, Piece, Pieces, Row};
pub use standard::{CLASS_DETAILS, FUNCTION_DETAILS};
pub use table::{is_only_a_buffer, is_output, row};

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;
