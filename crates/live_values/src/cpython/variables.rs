//! The cells, globals and builtins that a call of a function would see.

use livescope_namespace::{Evaluate, Lookup};
use livescope_runtime::module::is_lazy_import;
use livescope_runtime::{class, function, intern, unless_raised};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString};

use crate::{Found, Kind, Outcome, Reason};

type Object<'py> = Bound<'py, PyAny>;

/// The value of the function's free variable with this index.
#[inline]
pub(super) fn cell<'py>(function: &Bound<'py, PyFunction>, index: usize) -> Found<Object<'py>> {
    function::cell_contents(function, index).ok_or(Reason::Unbound)
}

/// The value of one of the function's globals, or else of its builtins.
#[inline]
pub(super) fn global<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> PyResult<Outcome<Object<'py>>> {
    let (kind, lookup) = match entry(&function::globals(function), name, evaluate)? {
        Lookup::Missing => match entry(&function::builtins(function), name, evaluate)? {
            found @ Lookup::Found(_) => (Kind::Builtin, found),
            other => (Kind::Global, other),
        },
        other => (Kind::Global, other),
    };
    let value = match Reason::Undefined.if_missing(lookup) {
        Ok(placeholder) if is_lazy_import(&placeholder) && evaluate != Evaluate::None => {
            unless_raised(name.py(), placeholder.call_method0(intern!(name.py(), "resolve")))?
                .ok_or(Reason::Raised)
        }
        value => value,
    };
    Ok(Outcome::new(kind, value))
}

#[inline]
fn entry<'py>(
    table: &Object<'py>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> PyResult<Lookup<Object<'py>, ()>> {
    match table.cast_exact::<PyDict>() {
        Ok(dict) => Ok(dict.get_item(name)?.map_or(Lookup::Missing, Lookup::Found)),
        Err(_) => entry_of_mapping(table, name, evaluate),
    }
}

/// The interpreter subscripts globals and builtins that are not exactly a `dict`.
fn entry_of_mapping<'py>(
    table: &Object<'py>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> PyResult<Lookup<Object<'py>, ()>> {
    let (py, class) = (table.py(), table.get_type());
    if evaluate == Evaluate::All {
        return match table.get_item(name) {
            Err(error) if error.is_instance_of::<PyKeyError>(py) => Ok(Lookup::Missing),
            result => Ok(unless_raised(py, result)?.map_or(Lookup::Raised(()), Lookup::Found)),
        };
    }
    let subscript = |class| class::member(class, intern!(py, "__getitem__")).map(|member| member.as_ptr());
    match table.cast::<PyDict>() {
        Ok(dict) if subscript(&class) == subscript(&py.get_type::<PyDict>()) => {
            let has_hook = class::member(&class, intern!(py, "__missing__")).is_some();
            Ok(dict
                .get_item(name)?
                .map_or(if has_hook { Lookup::RunsCode } else { Lookup::Missing }, Lookup::Found))
        }
        _ => Ok(Lookup::RunsCode),
    }
}
