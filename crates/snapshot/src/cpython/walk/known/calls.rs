//! Functions that fetch something which their argument names.

use livescope_runtime::{Once, function, module};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction, PyType};

use crate::cpython::walk::Object;

/// What a standard function fetches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LookUpFunction {
    /// `os.getenv(key)`
    Variable,
    /// `getattr(holder, key)` and `hasattr`
    Attribute,
    /// `type(holder)` and `isinstance`
    Class,
}

pub(crate) fn look_up_function(value: &Object<'_>) -> Option<LookUpFunction> {
    let py = value.py();
    if let Ok(function) = value.cast::<PyFunction>() {
        (function::code(function).ok()?.qualified_name() == "getenv").then_some(())?;
        let os = module::loaded(py, "os")?.cast_into::<PyModule>().ok()?;
        return function::globals(function).is(os.dict()).then_some(LookUpFunction::Variable);
    }
    if !value.is_exact_instance_of::<PyCFunction>() {
        return value.is(py.get_type::<PyType>()).then_some(LookUpFunction::Class);
    }
    static BUILTINS: [(&str, LookUpFunction, Once<Py<PyAny>>); 3] = [
        ("getattr", LookUpFunction::Attribute, Once::new()),
        ("hasattr", LookUpFunction::Attribute, Once::new()),
        ("isinstance", LookUpFunction::Class, Once::new()),
    ];
    let found =
        BUILTINS.iter().find(|(name, _, it)| it.import(py, "builtins", name).is_ok_and(|it| it.is(value)));
    found.map(|(_, kind, _)| *kind)
}

/// Whether a method of this name may take `@name` in its text from its caller, as those of a pandas frame do.
pub(crate) fn takes_marked_names(method: &str) -> bool {
    matches!(method, "query" | "eval")
}

/// Whether a function of this name takes every name in its text from its caller, if [`takes_bare_names`].
pub(crate) fn may_take_bare_names(function: &str) -> bool {
    matches!(function, "eval" | "evaluate")
}

pub(crate) fn takes_bare_names(module: &str) -> bool {
    matches!(module.split('.').next(), Some("pandas" | "numexpr"))
}
