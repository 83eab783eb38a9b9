//! What code reads: from each name in a function to the value that counts for it.
//!
//! ```python
//! def f(i):
//!     c = cfg
//!     return c.n + TABLE["k"] + ROWS[i] + obj.method()
//! ```
//!
//! A *read* is a variable, or one *step* from another read, its *base*: `c.n` is a step from `c`. The
//! resolver gives each read a value, and [`lookup`] takes each step without running any code. A read is a
//! dependency unless it is only the base of steps that could be taken. So `c.n` and `TABLE["k"]` count,
//! and `cfg` and `TABLE` do not. `ROWS` counts whole since the key is unknown, and `obj` since a method
//! may read any of it. [`calls`] and [`in_text`] add the steps that are not written as such.

mod aliases;
mod annotations;
mod calls;
mod code;
mod environment;
mod imports;
mod in_text;
mod lazy;
pub(super) mod lookup;
mod reads;

use ahash::AHashMap;
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::Object;

/// Where a function's names get their values.
pub(crate) struct CodeContext<'py> {
    pub globals: Bound<'py, PyDict>,
    pub builtins: Object<'py>,
    /// The function, and the places of its free variables.
    pub owner: Object<'py>,
    pub cells: AHashMap<String, usize>,
    /// The first argument, with the name of its parameter unless `*args` takes it.
    pub first: Option<(Option<String>, Object<'py>)>,
    pub is_describer: bool,
}

impl<'py> CodeContext<'py> {
    /// The cell in which a variable lies, or else the globals and its name there.
    fn holder_of<'n>(
        &self,
        name: &'n Bound<'py, PyString>,
        may_be_free: bool,
    ) -> PyResult<(Object<'py>, Option<&'n Object<'py>>)> {
        Ok(match self.cells.get(name.to_str()?).filter(|_| may_be_free) {
            Some(&index) => (self.owner.getattr(intern!(name.py(), "__closure__"))?.get_item(index)?, None),
            None => (self.globals.clone().into_any(), Some(name)),
        })
    }
}
