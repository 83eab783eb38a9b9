//! `livescope.decorator`, and `livescope.register`.

use livescope::inspect::cpython::{self, Unwrapped};
use livescope_runtime::{enter, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Decorator>()?;
    module.add_function(wrap_pyfunction!(make_decorator, module)?)?;
    module.add_function(wrap_pyfunction!(unwrap, module)?)?;
    module.add_function(wrap_pyfunction!(rewrap, module)?)?;
    module.add_function(wrap_pyfunction!(register_wrapper, module)?)
}

/// A declared decorator. It passes calls on to its target; a subclass may do more.
#[pyclass(frozen, subclass, dict, weakref, module = "livescope.decorator")]
struct Decorator;

#[pymethods]
impl Decorator {
    #[new]
    #[pyo3(
        signature = (*_args, **_kwargs),
        text_signature = "(decorator_name, target, decorator_doc='', decorator_argspec=None)"
    )]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self
    }

    #[pyo3(signature = (decorator_name, target, decorator_doc = Some(String::new()), decorator_argspec = None))]
    fn __init__<'py>(
        slf: &Bound<'py, Self>,
        decorator_name: &Bound<'py, PyAny>,
        target: &Bound<'py, PyAny>,
        decorator_doc: Option<String>,
        decorator_argspec: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        enter()?;
        let doc = decorator_doc.into_pyobject(slf.py())?;
        cpython::initialise_decorator(slf, decorator_name, target, &doc, decorator_argspec)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        forward(slf, intern!(slf.py(), "__call__"))?.call(args, kwargs)
    }

    fn __get__<'py>(
        slf: &Bound<'py, Self>,
        instance: &Bound<'py, PyAny>,
        owner: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let get = intern!(slf.py(), "__get__");
        forward(slf, get)?.call_method1(get, (instance, owner))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        crate::plain_object::reduce(slf)
    }

    /// What is decorated.
    #[getter]
    fn decorated_target<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        slf.getattr(intern!(slf.py(), "_decorated_target"))
    }

    #[setter]
    fn set_decorated_target(slf: &Bound<'_, Self>, target: &Bound<'_, PyAny>) -> PyResult<()> {
        slf.setattr("_decorated_target", target)
    }

    /// The name of the decorator itself.
    #[getter]
    fn decorator_name<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        slf.getattr("_decorator_name")
    }

    /// The docstring that the decorator gives in place of the target's, if not empty.
    #[getter]
    fn decorator_doc<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        slf.getattr("_decorator_doc")
    }

    /// The parameters that the decorator takes in place of the target's, or `None`.
    #[getter]
    fn decorator_argspec<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        slf.getattr(intern!(slf.py(), "_decorator_argspec"))
    }
}

fn forward<'py>(
    decorator: &Bound<'py, Decorator>,
    method: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    cpython::forwarding_target(decorator, method, &decorator.py().get_type::<Decorator>().getattr(method)?)
}

/// Declares that `decorator_func` decorates `target`, and returns it, named and documented as `target` is.
///
/// `decorator_name` defaults to the name of the calling function.
#[pyfunction]
#[pyo3(signature = (target, decorator_func, decorator_name = None, decorator_doc = Some(String::new()), decorator_argspec = None))]
#[pyo3(
    text_signature = "(target, decorator_func, decorator_name=None, decorator_doc='', decorator_argspec=None)"
)]
fn make_decorator<'py>(
    target: &Bound<'py, PyAny>,
    decorator_func: Bound<'py, PyAny>,
    decorator_name: Option<Bound<'py, PyAny>>,
    decorator_doc: Option<String>,
    decorator_argspec: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    let py = target.py();
    let caller = || py.import("sys")?.call_method0("_getframe")?.getattr("f_code")?.getattr("co_name");
    let name = decorator_name.map_or_else(caller, Ok)?;
    let decorator = py.get_type::<Decorator>().call1((name, target, decorator_doc, decorator_argspec))?;
    cpython::attach_decorator(&decorator_func, &decorator)?;
    Ok(decorator_func)
}

/// The declared decorators of a callable, outermost first, and the innermost target.
#[pyfunction]
fn unwrap<'py>(
    maybe_tf_decorator: &Bound<'py, PyAny>,
) -> PyResult<(Vec<Bound<'py, PyAny>>, Bound<'py, PyAny>)> {
    enter()?;
    Unwrapped::of(maybe_tf_decorator).map(|chain| (chain.decorators, chain.target))
}

/// Puts `new_target` in the place of `previous_target` under the decorators, and returns what to call.
///
/// A wrapper follows the change only if it calls its target as `wrapper.__wrapped__`.
#[pyfunction]
fn rewrap<'py>(
    decorator_func: &Bound<'py, PyAny>,
    previous_target: &Bound<'py, PyAny>,
    new_target: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    cpython::rewrap(decorator_func, previous_target, new_target)
}

/// Declares that instances of `cls` wrap a function. `describe(instance)` returns `(function, settings)`.
///
/// `function` may also be a tuple of functions, or None. With `follow`, a snapshot enters them even in an
/// installed package.
#[pyfunction]
#[pyo3(name = "register", signature = (cls, describe, *, follow=false))]
fn register_wrapper(cls: &Bound<'_, PyType>, describe: &Bound<'_, PyAny>, follow: bool) -> PyResult<()> {
    cpython::register_wrapper(cls, describe, follow)
}
