//! `getfullargspec`, `getargspec` and `getcallargs`.

use livescope_runtime::object::derives_from;
use livescope_runtime::{ArgName, class, function, intern, is_user_error, method_parts};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFunction, PyTuple, PyType};

use super::builtin::{partial_arguments, partial_class, partial_parts};
use super::chain::CycleCheck;
use super::decorator::{Unwrapped, inner_receiver};
use super::spec::{Spec, full_argspec_class};

/// The `inspect.FullArgSpec` of the outermost decorator that declares one, else of the innermost target.
pub fn full_argspec<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = callable.py();
    let chain = Unwrapped::of(callable)?;
    if let Some(declared) = chain.declared_spec()? {
        let is_full = declared.is_instance(full_argspec_class(py)?)?;
        return if is_full { Ok(declared) } else { Spec::declared(&declared)?.into_full_argspec() };
    }
    let Some(function) = described_by_code(&chain.target)? else {
        return standard_full_argspec(&chain.target);
    };
    let annotations = match function::annotations(&function) {
        // Annotations are evaluated on demand, and may use names that only a type checker imports.
        Err(error) if cfg!(Py_3_14) && is_user_error(py, &error) => {
            let library = py.import("annotationlib")?;
            let format = [("format", library.getattr("Format")?.getattr("FORWARDREF")?)].into_py_dict(py)?;
            Some(library.call_method("get_annotations", (&function,), Some(&format))?.cast_into()?)
        }
        annotations => annotations?,
    };
    Spec::of_function(&function, annotations)?.into_full_argspec()
}

/// The tuple `(args, varargs, keywords, defaults)`. It leaves out keyword-only parameters.
///
/// A partial loses the parameters that it fills by position, and its keywords become defaults. It is a
/// `ValueError` if the four fields cannot say that.
pub fn argspec<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    let py = callable.py();
    let (mut inner, mut partials, mut cycles) = (callable.clone(), Vec::new(), CycleCheck::default());
    while derives_from(&inner, partial_class(py)?) {
        cycles.step(&inner)?;
        let (function, args, keywords) = partial_parts(&inner)?;
        partials.push(partial_arguments(&args, &keywords, |value| value)?);
        inner = function;
    }
    let spec = spec_or_that_of_a_method(&inner)?;
    if partials.is_empty() {
        return (spec.args, spec.varargs, spec.varkw, spec.defaults).into_pyobject(py);
    }
    let left = partials.into_iter().try_rfold(spec.positional()?, |spec, partial| spec.after(partial));
    let left = left.map_err(|error| PyValueError::new_err(error.to_string()))?;
    let defaults = (!left.defaults.is_empty()).then(|| PyTuple::new(py, left.defaults)).transpose()?;
    let args: Vec<_> = left.args.into_iter().map(|name| name.0).collect();
    (args, spec.varargs, spec.varkw, defaults).into_pyobject(py)
}

/// The named parameters that a call would fill. It does not check the call; [`bind`](super::bind) does.
pub fn call_args<'py>(
    callable: &Bound<'py, PyAny>,
    args: &[Bound<'py, PyAny>],
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyDict>> {
    let chain = Unwrapped::of(callable)?;
    let spec = spec_of(&chain)?;
    let receiver = match method_parts(callable)? {
        Some((_, receiver)) => Some(receiver),
        // A declared spec describes the wrapper, which has no `self` unless it has a `__self__`.
        None if chain.declared_spec()?.is_some() && !callable.hasattr("__self__")? => None,
        None => inner_receiver(&chain)?,
    };
    let keywords = keywords.into_iter().flatten().map(|(name, value)| (ArgName(name), value)).collect();
    let filled =
        spec.positional()?.bind_leniently(receiver.into_iter().chain(args.iter().cloned()), keywords);
    let filled = filled.into_iter().map(|(name, value)| (name.0, value)).into_py_dict(callable.py())?;
    filled.update_if_missing(spec.keyword_defaults()?.as_mapping())?;
    Ok(filled)
}

/// As [`full_argspec`], without evaluating a function's annotations.
fn spec_of<'py>(chain: &Unwrapped<'py>) -> PyResult<Spec<'py>> {
    if let Some(declared) = chain.declared_spec()? {
        return Spec::declared(&declared);
    }
    match described_by_code(&chain.target)? {
        Some(function) => Spec::of_function(&function, None),
        None => Spec::declared(&standard_full_argspec(&chain.target)?),
    }
}

/// The callable's spec. If it has none, that of its `__init__`, `__new__` or `__call__`.
fn spec_or_that_of_a_method<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Spec<'py>> {
    let chain = Unwrapped::of(callable)?;
    let is_unsupported = |spec: &PyResult<_>| {
        spec.as_ref().is_err_and(|error| error.is_instance_of::<PyTypeError>(callable.py()))
    };
    let (mut spec, target) = (spec_of(&chain), &chain.target);
    if is_unsupported(&spec) && !target.is_callable() {
        let found = class::name(&target.get_type());
        return Err(PyTypeError::new_err(format!("an object of type '{found}' is not callable")));
    }
    let class = target.get_type().into_any();
    let methods = [(target, "__init__"), (target, "__new__"), (&class, "__call__")];
    for (owner, name) in &methods[if target.is_instance_of::<PyType>() { 0 } else { 2 }..] {
        if is_unsupported(&spec) {
            spec = spec_of(&Unwrapped::of(&owner.getattr(name)?)?);
        }
    }
    spec
}

/// The function, or a bound method's function, unless an attribute such as `__signature__` overrides its signature.
#[inline]
fn described_by_code<'py>(target: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyFunction>>> {
    let py = target.py();
    let inner = method_parts(target)?.map_or_else(|| target.clone(), |(function, _)| function);
    let Ok(function) = inner.cast_into::<PyFunction>() else { return Ok(None) };
    if function::attributes(&function).is_some() {
        let partial_method =
            if cfg!(Py_3_13) { intern!(py, "__partialmethod__") } else { intern!(py, "_partialmethod") };
        for name in [intern!(py, "__signature__"), intern!(py, "__text_signature__"), partial_method] {
            if function::attribute(&function, name)?.is_some() {
                return Ok(None);
            }
        }
    }
    Ok(Some(function))
}

fn standard_full_argspec<'py>(target: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    target.py().import("inspect")?.call_method1("getfullargspec", (target,))
}
