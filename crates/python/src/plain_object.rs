//! Copying and pickling a native class's instances like those of a Python class.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// `__reduce__` for a class whose whole state is what `__getstate__` gives. It suits every protocol.
pub fn reduce<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    let create = object.py().import("copyreg")?.getattr("__newobj__")?;
    (create, (object.get_type(),), object.call_method0("__getstate__")?).into_pyobject(object.py())
}
