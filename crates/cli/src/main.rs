//! The `livescope` binary: the command, with a Python of its own.
#![allow(unsafe_code, reason = "starting and ending an interpreter has no safe form with these settings")]

use std::env;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice};

/// The interpreter that this binary was built against.
const PYTHON: &str = env!("LIVESCOPE_PYTHON");

fn main() -> ExitCode {
    start_python();
    // SAFETY: starting Python has left this thread attached to it.
    let py = unsafe { Python::assume_attached() };
    if let Err(error) = use_active_environment(py) {
        eprintln!("warning: the active virtual environment is not used: {error}");
    }
    let status = livescope_cli::run_embedded(py, env::args_os().skip(1).collect());
    // SAFETY: this is the thread that started Python, and it holds no Python object any more.
    unsafe { ffi::Py_FinalizeEx() };
    ExitCode::from(status)
}

/// Starts Python as if [`PYTHON`] had been run. By default it would use the standard library of the first `python3`
/// on the `PATH`.
fn start_python() {
    let program = CString::new(PYTHON).expect("a path holds no NUL");
    let mut config = MaybeUninit::<ffi::PyConfig>::uninit();
    let config = config.as_mut_ptr();
    // SAFETY: this is CPython's documented start-up sequence, run once, before any other call into it.
    // Its first call initialises all of `config`, and `program` is copied.
    unsafe {
        ffi::PyConfig_InitPythonConfig(config);
        let mut status =
            ffi::PyConfig_SetBytesString(config, &raw mut (*config).program_name, program.as_ptr());
        if ffi::PyStatus_Exception(status) == 0 {
            status = ffi::Py_InitializeFromConfig(config);
        }
        ffi::PyConfig_Clear(config);
        if ffi::PyStatus_Exception(status) != 0 {
            eprintln!("error: {PYTHON}, which this program was built for, did not start; build it again");
            ffi::Py_ExitStatusException(status);
        }
    }
}

/// Puts the packages of `$VIRTUAL_ENV` before the interpreter's own, and after the standard library.
fn use_active_environment(py: Python<'_>) -> Result<(), Box<dyn std::error::Error>> {
    let Some(environment) = env::var_os("VIRTUAL_ENV").filter(|path| !path.is_empty()) else { return Ok(()) };
    let variables = PyDict::new(py);
    variables.set_item("base", &environment)?;
    let packages: PathBuf =
        py.import("sysconfig")?.call_method1("get_path", ("purelib", "venv", variables))?.extract()?;
    if !packages.is_dir() {
        let version = py.version_info();
        let (major, minor, packages) = (version.major, version.minor, packages.display());
        return Err(format!("this program embeds Python {major}.{minor}, and there is no {packages}").into());
    }

    let (site, path) = (py.import("site")?, py.import("sys")?.getattr("path")?);
    let mut own = site.call_method0("getsitepackages")?.extract::<Vec<PathBuf>>()?;
    own.push(site.call_method0("getusersitepackages")?.extract()?);
    let entries: Vec<PathBuf> = path.extract()?;
    let first_own = entries.iter().position(|entry| own.contains(entry)).unwrap_or(entries.len());
    let tail = PySlice::new(py, first_own as isize, isize::MAX, 1);
    let moved = path.get_item(&tail)?;
    path.del_item(&tail)?;
    site.call_method1("addsitedir", (packages.as_os_str(),))?;
    path.call_method1("extend", (moved,))?;
    site.getattr("PREFIXES")?.call_method1("insert", (0, environment))?;
    Ok(())
}
