//! The built-in classes that wrap a callable.

use livescope_runtime::object::derives_from;
use livescope_runtime::{ArgName, Once, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::stored::base_field;
use crate::Partial;

pub(super) fn partial_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: Once<Py<PyType>> = Once::new();
    CLASS.import(py, "_functools", "partial")
}

/// The function inside `object`, if that is an instance of `class`: `staticmethod` or `classmethod`.
pub(super) fn function_inside<'py>(
    object: &Bound<'py, PyAny>,
    class: &Bound<'py, PyType>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    derives_from(object, class)
        .then(|| base_field(object, class, intern!(object.py(), "__func__")))
        .transpose()
}

/// The `func`, `args` and a copy of the `keywords` of a `functools.partial`.
pub(super) fn partial_parts<'py>(
    partial: &Bound<'py, PyAny>,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
    let py = partial.py();
    let field = |name| base_field(partial, partial_class(py)?, name);
    Ok((
        field(intern!(py, "func"))?,
        field(intern!(py, "args"))?.cast_into()?,
        field(intern!(py, "keywords"))?.cast_into::<PyDict>()?.copy()?,
    ))
}

/// A partial's arguments, with its placeholders recognised.
pub(super) fn partial_arguments<'py, V>(
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
    wrap: impl Fn(Bound<'py, PyAny>) -> V,
) -> PyResult<Partial<ArgName<'py>, V>> {
    static PLACEHOLDER: Once<Py<PyAny>> = Once::new();
    let placeholder =
        cfg!(Py_3_14).then(|| PLACEHOLDER.import(args.py(), "_functools", "Placeholder")).transpose()?;
    Ok(Partial {
        args: args
            .iter()
            .map(|arg| placeholder.is_none_or(|hole| !arg.is(hole)).then(|| wrap(arg)))
            .collect(),
        keywords: keywords.iter().map(|(name, value)| (ArgName(name), wrap(value))).collect(),
    })
}
