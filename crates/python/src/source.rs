//! The functions of `livescope.inspect` that are about source.

use livescope::inspect::cpython::{Source, Unwrapped};
use livescope_runtime::enter;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

/// The text of a function, class, module, code object, frame or traceback, under any decorators.
#[pyfunction]
fn getsource<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyString>> {
    enter()?;
    Ok(PyString::new(object.py(), Source::of(object)?.text()))
}

/// The lines of `getsource(object)`, and the number of the first in its file (0 for a module).
#[pyfunction]
fn getsourcelines<'py>(object: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyList>, u32)> {
    enter()?;
    let source = Source::of(object)?;
    let lines: Vec<&str> = source.text().split_inclusive('\n').collect();
    Ok((PyList::new(object.py(), lines)?, source.line()))
}

/// The file that defines an object, under its declared decorators. For a frame, its module's `__file__`.
#[pyfunction]
fn getfile<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    let target = Unwrapped::of(object)?.target;
    // A frame's code names the source even where only a `.pyc` is installed.
    match target.getattr_opt("f_globals")? {
        Some(globals) if globals.contains("__file__")? => globals.get_item("__file__"),
        _ => object.py().import("inspect")?.call_method1("getfile", (target,)),
    }
}

/// The source file that defines an object, under its declared decorators, or `None`.
#[pyfunction]
fn getsourcefile<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    object.py().import("inspect")?.call_method1("getsourcefile", (Unwrapped::of(object)?.target,))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(getfile, module)?)?;
    module.add_function(wrap_pyfunction!(getsource, module)?)?;
    module.add_function(wrap_pyfunction!(getsourcefile, module)?)?;
    module.add_function(wrap_pyfunction!(getsourcelines, module)?)
}
