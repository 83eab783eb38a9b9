//! The console script.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command on `sys.argv`, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>) -> PyResult<u8> {
    let argv: Vec<OsString> = py.import("sys")?.getattr("argv")?.extract()?;
    Ok(livescope_cli::run(py, argv.into_iter().skip(1).collect()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(main, module)?)
}
