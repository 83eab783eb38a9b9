//! What code reads: from each name in a function to the value that is keyed for it.
//!
//! ```python
//! def f(i):
//!     c = cfg
//!     return c.n + TABLE["k"] + ROWS[i] + obj.method()
//! ```
//!
//! A *read* is a variable, or one *step* from another read, its *base*: `c.n` is a step from `c`. The
//! resolver gives each read a value, and [`lookup`] takes each step without running any code. A read is a
//! dependency unless it is only the base of steps that could be taken. So `c.n` and `TABLE["k"]` are dependencies,
//! and `cfg` and `TABLE` are not. `ROWS` is keyed whole since the key is unknown, and `obj` since a method
//! may read any of it. [`calls`] and [`in_text`] add the steps that are not written as such.

mod aliases;
mod analysis;
pub(super) mod annotations;
mod calls;
mod code;
pub(super) mod env_vars;
mod imports;
mod in_text;
pub(super) mod lazy;
mod lookup;
mod nested_docstrings;
mod reads;
mod resolving;
mod uses;

use livescope_namespace::cpython::text;
use livescope_runtime::{function, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString};

use super::Object;
pub(super) use analysis::BytecodeAnalysis;
pub(super) use code::code;
pub(super) use uses::counted_attributes;

/// Where the names in a function, or in a class's annotations, get their values.
struct Scope<'py> {
    globals: Bound<'py, PyDict>,
    builtins: Object<'py>,
    function: Option<Bound<'py, PyFunction>>,
    /// The names of the function's cells, in order.
    free_variables: Vec<String>,
    /// The first argument, with the name of its parameter unless `*args` takes it.
    first: Option<(Option<String>, Object<'py>)>,
    /// Whether the function describes a registered wrapper, which is its first argument.
    is_describer: bool,
}

impl<'py> Scope<'py> {
    fn of(
        function: &Bound<'py, PyFunction>,
        first: Option<&Object<'py>>,
        is_describer: bool,
    ) -> PyResult<Self> {
        let code = function::code(function)?;
        let first_parameter = || code.parameters().positional.first().map(ToString::to_string);
        Ok(Self {
            globals: function::globals(function).cast_into()?,
            builtins: function::builtins(function),
            function: Some(function.clone()),
            free_variables: code.free_variables().iter().filter_map(text).collect(),
            first: first.map(|first| (first_parameter(), first.clone())),
            is_describer,
        })
    }

    /// The function, and the index of its cell for this variable.
    fn cell(&self, name: &Bound<'py, PyString>) -> Option<(&Object<'py>, usize)> {
        let index = self.free_variables.iter().position(|free| name == free.as_str())?;
        Some((self.function.as_ref()?, index))
    }

    /// The cell in which a variable lies, or else the globals and its name there.
    fn holder_of<'n>(
        &self,
        name: &'n Bound<'py, PyString>,
        may_be_free: bool,
    ) -> PyResult<(Object<'py>, Option<&'n Object<'py>>)> {
        Ok(match self.cell(name).filter(|_| may_be_free) {
            Some((function, index)) => {
                (function.getattr(intern!(name.py(), "__closure__"))?.get_item(index)?, None)
            }
            None => (self.globals.clone().into_any(), Some(name)),
        })
    }

    fn is_described_object(&self, value: &Object<'py>) -> bool {
        self.is_describer && self.first.as_ref().is_some_and(|(_, first)| first.is(value))
    }
}
