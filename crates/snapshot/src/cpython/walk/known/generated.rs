//! Members and functions that a library writes for its user, and that hold addresses or caches.

use livescope_runtime::code::Code;
use livescope_runtime::{class, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyType};

use super::Row;
use crate::cpython::classes::{stored, text};

/// The row for the instances of a class that a decorator has filled in.
pub(crate) fn row_of_decorated(class: &Bound<'_, PyType>) -> Option<Row> {
    let has_fields = class::own_member(class, intern!(class.py(), "__attrs_attrs__")).is_some();
    has_fields.then_some(Row::without(&["_attrs_cached_hash"]))
}

/// The member of a pydantic model or dataclass that holds its fields, by name.
pub(crate) const MODEL_FIELDS: &str = "__pydantic_fields__";

/// The member that was compiled from its fields, validators and configuration.
pub(crate) const MODEL_VALIDATOR: &str = "__pydantic_validator__";

/// The members that say nothing more than those two.
pub(crate) const MODEL_SCRATCH: [&str; 5] = [
    "__pydantic_core_schema__",
    "__pydantic_parent_namespace__",
    "__pydantic_serializer__",
    "__pydantic_setattr_handlers__",
    "__signature__",
];

/// Whether the class is a pydantic model or dataclass. One whose build was put off is built now, as its first
/// use would do, so that using it does not change the key.
pub(crate) fn build_model(class: &Bound<'_, PyType>) -> PyResult<bool> {
    let py = class.py();
    let fields = class::own_member(class, intern!(py, "__pydantic_fields__"));
    if !fields.is_some_and(|fields| fields.is_instance_of::<PyDict>()) {
        return Ok(false);
    }
    if stored(class, "__pydantic_complete__").is_some_and(|it| matches!(it.extract(), Ok(false))) {
        let options = [("raise_errors", false)].into_py_dict(py)?;
        // Otherwise it takes names from the locals of whoever asked for the key.
        options.set_item("_parent_namespace_depth", 0)?;
        unless_raised(py, class.call_method("model_rebuild", (), Some(&options)))?;
    }
    Ok(true)
}

/// The class's name in one of pydantic's references, such as `app.Page[app.Row:9436]:9437`.
pub(crate) fn name_in_reference(reference: &str) -> &str {
    let path = reference.split(['[', ':']).next().unwrap_or(reference);
    path.rsplit('.').next().unwrap_or(path)
}

/// If the code follows from other things that count, its maker's package and those of its keyword defaults that
/// say what it does.
pub(crate) fn derived_code(code: &Code<'_>) -> Option<(&'static str, &'static [&'static str])> {
    let file = text(code.file_name().ok()?.as_any()).filter(|file| file.starts_with('<'))?;
    if file.starts_with("<@beartype(") {
        return Some(("beartype", &["__beartype_func", "__beartype_conf"]));
    }
    // One has a salted hash for a constant, and the other a thread's own set.
    let name = code.qualified_name();
    (file.starts_with("<attrs generated") && (name == "__hash__" || name == "__repr__"))
        .then_some(("attr", &[]))
}

/// What counts of a function that a library made at run time, if not all of its cells and attributes do.
pub(crate) struct Closure {
    /// The attribute that stands for its cells.
    pub instead_of_cells: Option<&'static str>,
    pub scratch: &'static [&'static str],
}

pub(crate) fn closure(name: &str) -> Closure {
    let (instead_of_cells, scratch): (_, &[_]) = match name {
        "functools.singledispatch.<locals>.wrapper" => {
            (Some("registry"), &["register", "dispatch", "registry", "_clear_cache"])
        }
        _ if name.starts_with("tenacity.") => (None, &["statistics"]),
        _ => (None, &[]),
    };
    Closure { instead_of_cells, scratch }
}
