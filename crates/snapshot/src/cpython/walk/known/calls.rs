//! Functions that see more than their arguments show, or fetch something which an argument names.

use livescope_runtime::{Once, function, module};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction, PySuper, PyType};

use crate::cpython::classes::stored_text;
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

/// The function's name, if it is a standard one that reaches whatever a string names.
pub(crate) fn reaches_by_name(value: &Object<'_>) -> Option<String> {
    (value.is_instance_of::<PyFunction>() || value.is_instance_of::<PyCFunction>()).then_some(())?;
    let name = stored_text(value, "__name__")?;
    let modules: &[&str] = match &*name {
        "eval" | "exec" | "globals" => &["builtins"],
        "__import__" => &["builtins", "_frozen_importlib", "importlib._bootstrap"],
        "import_module" => &["importlib"],
        _ => return None,
    };
    modules.contains(&&*stored_text(value, "__module__")?).then_some(name)
}

/// Whether it is a builtin that takes the receiver, or any local, out of its caller's frame.
pub(crate) fn looks_at_frame(value: &Object<'_>) -> bool {
    value.is(value.py().get_type::<PySuper>())
        || value.is_instance_of::<PyCFunction>()
            && matches!(
                stored_text(value, "__name__").as_deref(),
                Some("locals" | "vars" | "eval" | "exec" | "_getframe")
            )
}

/// Whether reading this attribute, of anything, reaches objects that the code does not name.
pub(crate) fn reaches_unnamed(attribute: &str) -> bool {
    matches!(attribute, "__subclasses__" | "__globals__" | "f_globals" | "f_locals" | "f_builtins")
}

/// Whether a function or method of this name, given so many arguments by position, may tell in what order
/// an array's items lie. So may any call with `order=`.
pub(crate) fn sees_memory_order(function: &str, arguments: usize) -> bool {
    match function {
        "as_strided" | "frombuffer" | "isfortran" | "nditer" => true,
        "flatten" | "ravel" | "tobytes" => arguments > 0,
        "reshape" => arguments > 2,
        _ => false,
    }
}
