//! Live values in a few words: what each is, and where it was defined.

use std::path::{Path, PathBuf};

use livescope::inspect::cpython::{Callee, Layer, LayerKind, class_source, peel};
use livescope::namespace::cpython::attribute;
use livescope::namespace::{Evaluate, Lookup};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyFrozenSet, PyFunction, PyList, PySet, PyString, PyTuple, PyType};

use crate::failure::summary;
use crate::target::loaded;
use crate::text::{cut, escape, lossy};

/// The longest text kept for a value. No layout shows more.
const MAX_TEXT_LEN: usize = 300;

/// An attribute, if reading it runs no user code.
fn stored<'py>(object: &Bound<'py, PyAny>, name: &str) -> Option<Bound<'py, PyAny>> {
    match attribute(object, &PyString::new(object.py(), name), Evaluate::None) {
        Ok(Lookup::Found(value)) => Some(value),
        _ => None,
    }
}

fn stored_text(object: &Bound<'_, PyAny>, name: &str) -> Option<String> {
    stored(object, name)?.cast::<PyString>().ok().map(lossy)
}

/// `int`, or `decimal.Decimal`.
pub fn type_name(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let class = value.get_type();
    let name = lossy(&class.qualname()?);
    Ok(match stored_text(&class, "__module__").filter(|module| module != "builtins") {
        Some(module) => format!("{module}.{name}"),
        None => name,
    })
}

/// The value on one line. Code is named, and data is shown by its `repr`.
pub fn show(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let py = value.py();
    let named = |word: &str, field| stored_text(value, field).map(|name| format!("{word} {name}"));
    let text = if value.is_instance_of::<PyModule>() {
        named("module", "__name__")
    } else if let Ok(class) = value.cast::<PyType>() {
        Some(format!("class {}", lossy(&class.qualname()?)))
    } else if value.is_instance_of::<PyFunction>() {
        named("function", "__qualname__")
    } else if value.is_instance_of::<PyCFunction>() {
        Some(format!("builtin {}", value.getattr("__qualname__")?))
    } else if value.get_type().is(py.import("types")?.getattr("MethodType")?) {
        stored_text(&value.getattr("__func__")?, "__qualname__").map(|name| format!("method {name}"))
    } else {
        wrapped_function(value)
    };
    let text = match text.map_or_else(|| repr(value), Ok) {
        Ok(text) => text,
        Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => return Err(error),
        Err(error) => format!("<its repr raised {}>", summary(py, &error)),
    };
    // Arrays and models have a `repr` of several indented lines. Join them.
    let parts: Vec<_> = text.split("\n ").take(MAX_TEXT_LEN).map(str::trim_start).collect();
    Ok(escape(&cut(&parts.join(" "), MAX_TEXT_LEN)))
}

/// Such as `function f, in JITFunction`.
fn wrapped_function(value: &Bound<'_, PyAny>) -> Option<String> {
    peel(value).ok()?.filter(|layer| layer.kind.is_wrapper())?;
    let name = stored_text(&Callee::of(value, true).ok()?.function, "__qualname__")?;
    Some(format!("function {name}, in {}", lossy(&value.get_type().name().ok()?)))
}

fn repr(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let py = value.py();
    let plain_repr = py.get_type::<PyAny>().getattr("__repr__")?;
    if stored(&value.get_type(), "__repr__").is_some_and(|repr| repr.is(plain_repr)) {
        return Ok(format!("{} object", lossy(&value.get_type().qualname()?)));
    }
    let is_container = value.is_exact_instance_of::<PyList>()
        || value.is_exact_instance_of::<PyTuple>()
        || value.is_exact_instance_of::<PyDict>()
        || value.is_exact_instance_of::<PySet>()
        || value.is_exact_instance_of::<PyFrozenSet>();
    if !is_container {
        return Ok(lossy(&value.repr()?));
    }
    // A container's whole `repr` can be far larger than the container.
    let bounded = py.import("reprlib")?.call_method0("Repr")?;
    for (limit, size) in [("maxlevel", 3), ("maxdict", 8), ("maxstring", 60), ("maxother", 60)] {
        bounded.setattr(limit, size)?;
    }
    Ok(lossy(bounded.call_method1("repr", (value,))?.cast()?))
}

/// The file and first line of a function.
pub fn location(function: &Bound<'_, PyFunction>) -> PyResult<(String, u32)> {
    let code = function.getattr("__code__")?;
    Ok((lossy(code.getattr("co_filename")?.cast()?), code.getattr("co_firstlineno")?.extract()?))
}

/// Where a module, class or function was defined; `None` for data, which does not record that.
pub fn defined_in(value: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    let py = value.py();
    if value.is_instance_of::<PyModule>() {
        return Ok(module_location(value));
    }
    // A callable instance is data: its class's location is not where it was created.
    let is_instance = matches!(peel(value), Ok(Some(Layer { kind: LayerKind::Instance { .. }, .. })));
    if !is_instance && let Ok(callee) = Callee::of(value, true) {
        let (file, line) = location(&callee.function)?;
        return Ok(Some(format!("{}:{line}", short_path(py, &file))));
    }
    if !value.is_instance_of::<PyType>() && !value.is_instance_of::<PyCFunction>() {
        return Ok(None);
    }
    let Some(name) = stored_text(value, "__module__") else { return Ok(None) };
    let place = loaded(py, &name)?.and_then(|module| module_location(&module)).unwrap_or(name);
    Ok(Some(match value.cast::<PyType>().ok().and_then(|class| class_source(class).ok()) {
        Some(definition) => format!("{place}:{}", definition.start().0),
        None => place,
    }))
}

/// A module's file, or its name if it is native.
pub fn module_location(module: &Bound<'_, PyAny>) -> Option<String> {
    match stored_text(module, "__file__").filter(|file| file.ends_with(".py")) {
        Some(file) => Some(short_path(module.py(), &file)),
        None => stored_text(module, "__name__"),
    }
}

/// A path from the current folder, or else from the entry of `sys.path` that holds it.
pub fn short_path(py: Python<'_>, file: &str) -> String {
    let entries = crate::nearest::strings(py.import("sys").and_then(|sys| sys.getattr("path")));
    let from =
        |folder: PathBuf| Path::new(file).strip_prefix(folder).ok().map(|path| path.display().to_string());
    let from_entries = || entries.iter().filter_map(|entry| from(entry.into())).min_by_key(String::len);
    let is_installed = file.contains("site-packages");
    let from_here = std::env::current_dir().ok().filter(|_| !is_installed).and_then(from);
    from_here.or_else(from_entries).unwrap_or_else(|| file.into())
}
