//! Members and functions that a library writes for its user, and that hold addresses or caches.

use livescope_runtime::code::Code;
use livescope_runtime::{class, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyType};

use crate::Row;
use livescope_namespace::cpython::{stored, text};

/// The row for the instances of a class that a decorator has filled in.
pub fn row_of_decorated(class: &Bound<'_, PyType>) -> Option<Row> {
    let has_fields = class::own_member(class, intern!(class.py(), "__attrs_attrs__")).is_some();
    has_fields.then_some(Row::without(&["_attrs_cached_hash"]))
}

/// The members in which a library keeps what it has made of a user's class.
pub struct GeneratedMembers {
    /// A dict of the fields by name. Each is keyed under its own name, so that a change can name it.
    pub fields: &'static str,
    /// What was compiled from the fields. It is what runs, so an edit of a field has no effect until a rebuild.
    pub compiled: &'static str,
    /// Those that say nothing more than these two.
    pub scratch: &'static [&'static str],
}

const PYDANTIC_MEMBERS: GeneratedMembers = GeneratedMembers {
    fields: "__pydantic_fields__",
    compiled: "__pydantic_validator__",
    scratch: &[
        "__pydantic_core_schema__",
        "__pydantic_parent_namespace__",
        "__pydantic_serializer__",
        "__pydantic_setattr_handlers__",
        "__signature__",
    ],
};

/// Those of a pydantic model or dataclass. One whose build was put off is built now, as its first use would do, so
/// that using it does not change the key.
pub fn members(class: &Bound<'_, PyType>) -> PyResult<Option<&'static GeneratedMembers>> {
    let py = class.py();
    let fields = class::own_member(class, intern!(py, "__pydantic_fields__"));
    if !fields.is_some_and(|fields| fields.is_instance_of::<PyDict>()) {
        return Ok(None);
    }
    if stored(class, "__pydantic_complete__").is_some_and(|it| matches!(it.extract(), Ok(false))) {
        let options = [("raise_errors", false)].into_py_dict(py)?;
        // Otherwise it takes names from the locals of whoever asked for the key.
        options.set_item("_parent_namespace_depth", 0)?;
        unless_raised(py, class.call_method("model_rebuild", (), Some(&options)))?;
    }
    Ok(Some(&PYDANTIC_MEMBERS))
}

/// For code that a library generated from things that are keyed anyway: the library's package, and the names of the
/// keyword defaults that hold those things.
pub fn derived_code(code: &Code<'_>) -> Option<(&'static str, &'static [&'static str])> {
    let file = text(code.file_name().ok()?.as_any()).filter(|file| file.starts_with('<'))?;
    if file.starts_with("<@beartype(") {
        return Some(("beartype", &["__beartype_func", "__beartype_conf"]));
    }
    // One has a salted hash for a constant, and the other a thread's own set.
    let name = code.qualified_name();
    (file.starts_with("<attrs generated") && (name == "__hash__" || name == "__repr__"))
        .then_some(("attr", &[]))
}

/// What is keyed of a function that a library made at run time, if not all of its cells and attributes.
pub struct Closure {
    /// The attribute that stands for its cells.
    pub instead_of_cells: Option<&'static str>,
    /// The attributes to leave out.
    pub scratch: &'static [&'static str],
}

/// `name` is the module and the qualified name of the function's code.
pub fn closure(name: &str) -> Closure {
    let (instead_of_cells, scratch): (_, &[_]) = match name {
        "functools.singledispatch.<locals>.wrapper" => {
            (Some("registry"), &["register", "dispatch", "registry", "_clear_cache"])
        }
        _ if name.starts_with("tenacity.") => (None, &["statistics"]),
        _ => (None, &[]),
    };
    Closure { instead_of_cells, scratch }
}

/// Whether typeguard has rewritten the code. It then calls `globals()` only to resolve the names in annotations.
pub fn calls_globals_for_annotations(code: &Code<'_>) -> bool {
    code.names().iter().filter_map(text).any(|name| name == "TypeCheckMemo")
}

/// Whether Python made up this docstring for a dataclass or a named tuple. It may hold addresses.
pub fn is_signature(docstring: &str, class_name: &str) -> bool {
    docstring.strip_prefix(class_name).is_some_and(|rest| rest.starts_with('(') && rest.ends_with(')'))
}

/// Whether `dataclass` or attrs has written this method.
pub fn is_record_method(code: &Code<'_>) -> PyResult<bool> {
    Ok(code.qualified_name().to_string_lossy().starts_with("__create_fn__")
        || code.file_name()?.to_string_lossy().starts_with("<attrs generated"))
}
