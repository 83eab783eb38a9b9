//! The cells, globals and builtins that a call of a function would see.

use livescope_namespace::cpython::{class_member, is_lazy_import};
use livescope_namespace::{Evaluate, Lookup};
use livescope_runtime::intern;
use pyo3::exceptions::{PyException, PyKeyError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple};

use crate::{Found, Kind, Outcome, Reason};

type Object<'py> = Bound<'py, PyAny>;

pub(super) struct Frame<'py> {
    pub globals: Object<'py>,
    builtins: Object<'py>,
    closure: Option<Object<'py>>,
}

impl<'py> Frame<'py> {
    #[inline]
    pub fn of(function: &Bound<'py, PyFunction>) -> Self {
        let (py, fields) = (function.py(), function.as_ptr().cast::<ffi::PyFunctionObject>());
        // SAFETY: it is a live function. Python code cannot change these fields, and only the closure may be null.
        unsafe {
            Self {
                globals: Bound::from_borrowed_ptr(py, (*fields).func_globals),
                builtins: Bound::from_borrowed_ptr(py, (*fields).func_builtins),
                closure: Bound::from_borrowed_ptr_or_opt(py, (*fields).func_closure),
            }
        }
    }

    pub fn cell(&self, index: usize) -> Found<Object<'py>> {
        let cell =
            self.closure.as_ref().and_then(|closure| closure.cast::<PyTuple>().ok()?.get_item(index).ok());
        let cell = cell.ok_or(Reason::Unbound)?;
        // SAFETY: a closure holds only cells. The call gives a new reference, or null for an empty cell.
        unsafe { Bound::from_owned_ptr_or_opt(cell.py(), ffi::PyCell_Get(cell.as_ptr())) }
            .ok_or(Reason::Unbound)
    }

    #[inline]
    pub fn global(&self, name: &Bound<'py, PyString>, evaluate: Evaluate) -> PyResult<Outcome<Object<'py>>> {
        let (kind, lookup) = match entry(&self.globals, name, evaluate)? {
            Lookup::Missing => match entry(&self.builtins, name, evaluate)? {
                found @ Lookup::Found(_) => (Kind::Builtin, found),
                other => (Kind::Global, other),
            },
            other => (Kind::Global, other),
        };
        let value = match Reason::Undefined.if_missing(lookup) {
            Ok(placeholder) if is_lazy_import(&placeholder) && evaluate != Evaluate::None => {
                caught(name.py(), placeholder.call_method0(intern!(name.py(), "resolve")))?
            }
            value => value,
        };
        Ok(Outcome::new(kind, value))
    }
}

/// The result of user code. `KeyboardInterrupt` and its like go on to the caller.
pub(super) fn caught<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Found<T>> {
    match result {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(Err(Reason::Raised)),
        other => other.map(Ok),
    }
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
            result => Ok(caught(py, result)?.map_or(Lookup::Raised(()), Lookup::Found)),
        };
    }
    let subscript = |class| class_member(class, intern!(py, "__getitem__")).map(|member| member.as_ptr());
    match table.cast::<PyDict>() {
        Ok(dict) if subscript(&class) == subscript(&py.get_type::<PyDict>()) => {
            let has_hook = class_member(&class, intern!(py, "__missing__")).is_some();
            Ok(dict
                .get_item(name)?
                .map_or(if has_hook { Lookup::RunsCode } else { Lookup::Missing }, Lookup::Found))
        }
        _ => Ok(Lookup::RunsCode),
    }
}
