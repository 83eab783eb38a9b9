//! `livescope.convert`, and what a back end is made of.

use livescope::convert::cpython::{self as converter, Backend, Site};
use livescope_runtime::enter;
use pyo3::prelude::*;

/// Returns `fn` with its control flow converted: where a test or an iterable is traced, `backend` runs it.
///
/// On plain values the result behaves as `fn` does.
#[pyfunction]
#[pyo3(signature = (r#fn, backend))]
fn convert<'py>(r#fn: &Bound<'py, PyAny>, backend: &Bound<'py, Backend>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    converter::convert(r#fn, backend)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    converter::prepare(module.py())?;
    module.add_class::<Backend>()?;
    module.add_class::<Site>()?;
    module.add("UNSET", converter::unset(module.py())?)?;
    module.add_function(wrap_pyfunction!(convert, module)?)
}
