//! Python's pickler, with one method replaced by a Rust closure.

use std::path::Path;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCFunction, PyType};

use super::Object;

pub(super) const PROTOCOL: u8 = 5;

/// A subclass of `pickle.<base>` whose `method` calls the closure with its one argument.
pub(super) fn subclass<'py>(
    py: Python<'py>,
    base: &str,
    method: &str,
    closure: impl Fn(Object<'_>) -> PyResult<Py<PyAny>> + Send + Sync + 'static,
) -> PyResult<Object<'py>> {
    let function = PyCFunction::new_closure(py, None, None, move |args, _| closure(args.get_item(0)?))?;
    let bases = (py.import("pickle")?.getattr(base)?,);
    py.get_type::<PyType>().call1((base, bases, [(method, function)].into_py_dict(py)?))
}

pub(super) fn with_file<'py, T>(
    py: Python<'py>,
    path: &Path,
    mode: &str,
    work: impl FnOnce(&Object<'py>) -> PyResult<T>,
) -> PyResult<T> {
    let file = py.import("io")?.call_method1("open", (path, mode))?;
    let result = work(&file);
    file.call_method0("close")?;
    result
}
