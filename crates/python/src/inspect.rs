//! `livescope.inspect`, except the functions that read source.

use livescope::inspect::cpython::{self, Unwrapped};
use livescope_runtime::{Once, enter};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

/// Defines each function as that of the standard `inspect`, applied to the innermost target.
macro_rules! on_target {
    ($($name:ident)*) => {
        $(
            /// As the function of this name in `inspect`, for what lies under the declared decorators.
            #[pyfunction]
            fn $name<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                enter()?;
                static STANDARD: Once<Py<PyAny>> = Once::new();
                STANDARD.import(object.py(), "inspect", stringify!($name))?.call1((Unwrapped::of(object)?.target,))
            }
        )*

        fn register_predicates(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}

on_target!(isbuiltin isclass isframe isfunction isgenerator isgeneratorfunction ismethod ismodule isroutine);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(bind, module)?)?;
    module.add_function(wrap_pyfunction!(getargspec, module)?)?;
    module.add_function(wrap_pyfunction!(getcallargs, module)?)?;
    module.add_function(wrap_pyfunction!(getfullargspec, module)?)?;
    register_predicates(module)
}

/// The `FullArgSpec` of the outermost decorator that declares one, else of the innermost target.
#[pyfunction]
fn getfullargspec<'py>(obj: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    cpython::full_argspec(obj)
}

/// As `getfullargspec`, in four fields. A partial's keywords become defaults.
#[pyfunction]
fn getargspec<'py>(obj: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    static CLASS: Once<Py<PyType>> = Once::new();
    CLASS.import(obj.py(), "livescope.inspect", "ArgSpec")?.call1(cpython::argspec(obj)?)
}

/// The named parameters that a call would fill. It does not check the call; `bind` does.
#[pyfunction]
#[pyo3(signature = (func, /, *positional, **named))]
fn getcallargs<'py>(
    func: &Bound<'py, PyAny>,
    positional: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    enter()?;
    cpython::call_args(func, positional.as_slice(), named)
}

/// The parameters that `fn(*args, **kwargs)` would see, or the `TypeError` that it would raise.
// With exactly this signature PyO3 hands over the caller's tuple and dictionary uncopied.
#[pyfunction]
#[pyo3(signature = (*args, **kwargs), text_signature = "(fn, /, *args, **kwargs)")]
fn bind<'py>(
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    let missing = || PyTypeError::new_err("bind() missing 1 required positional argument: 'fn'");
    let (callable, args) = args.as_slice().split_first().ok_or_else(missing)?;
    cpython::bind(callable, args, kwargs)
}
