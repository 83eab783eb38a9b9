//! `inspect.Signature` objects, for display and for callables with no Python code.

use livescope_runtime::method_parts;
use pyo3::exceptions::PyNameError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyString};

use super::chain::CycleCheck;
use super::decorator::{decorator_of, spec_of};
use super::spec::Spec;
use crate::argspec::with_defaults;

/// The callable's `inspect.Signature`: that of the outermost declared argument spec, else of the target.
pub fn signature<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (mut current, mut cycles) = (callable.clone(), CycleCheck::default());
    let mut receivers = 0;
    while let Some(decorator) = decorator_of(&current)? {
        cycles.step(&decorator)?;
        // A bound method forwards its function's `_tf_decorator`, so the loop would miss the receiver. Count it
        // here.
        receivers += usize::from(method_parts(&current)?.is_some());
        if let Some(spec) = spec_of(&decorator)? {
            return (0..receivers).try_fold(signature_of_spec(&spec)?, |shown, _| without_receiver(&shown));
        }
        current = decorator.getattr("decorated_target")?;
    }
    (0..receivers).try_fold(standard_signature(&current)?, |shown, _| without_receiver(&shown))
}

pub(super) fn standard_signature<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = callable.py();
    let signature = py.import("inspect")?.getattr("signature")?;
    match signature.call1((callable,)) {
        // Annotations are evaluated on demand, and may use names that only a type checker imports.
        Err(error) if cfg!(Py_3_14) && error.is_instance_of::<PyNameError>(py) => {
            let format = py.import("annotationlib")?.getattr("Format")?.getattr("FORWARDREF")?;
            signature.call((callable,), Some(&[("annotation_format", format)].into_py_dict(py)?))
        }
        signature => signature,
    }
}

pub(super) fn signature_of_spec<'py>(declared: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = declared.py();
    let inspect = py.import("inspect")?;
    let (spec, parameter) = (Spec::declared(declared)?, inspect.getattr("Parameter")?);
    let annotations =
        spec.annotations.extract::<Option<Bound<'py, PyDict>>>()?.unwrap_or_else(|| PyDict::new(py));
    let parameters = PyList::empty(py);
    let add = |name: &Bound<'py, PyAny>, kind: &str, default: Option<Bound<'py, PyAny>>| {
        let options = [("default", default), ("annotation", annotations.get_item(name)?)];
        let options = options.into_iter().filter(|(_, value)| value.is_some()).into_py_dict(py)?;
        parameters.append(parameter.call((name, parameter.getattr(kind)?), Some(&options))?)
    };
    let positional = spec.positional()?;
    for (name, default) in with_defaults(positional.args, positional.defaults) {
        add(&name.0, "POSITIONAL_OR_KEYWORD", default)?;
    }
    positional.varargs.map(|name| add(&name.0, "VAR_POSITIONAL", None)).transpose()?;
    let keyword_defaults = spec.keyword_defaults()?;
    for name in spec.keyword_only()? {
        add(&name.0, "KEYWORD_ONLY", keyword_defaults.get_item(&name.0)?)?;
    }
    positional.keywords.map(|name| add(&name.0, "VAR_KEYWORD", None)).transpose()?;
    let returns = annotations.get_item(PyString::new(py, "return"))?.map(|it| ("return_annotation", it));
    inspect.getattr("Signature")?.call((parameters,), Some(&returns.into_py_dict(py)?))
}

/// The signature without its first parameter, unless that is `*args`.
pub(super) fn without_receiver<'py>(signature: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let parameters = signature.getattr("parameters")?.call_method0("values")?.try_iter()?;
    let mut parameters = parameters.collect::<PyResult<Vec<_>>>()?;
    if let Some(first) = parameters.first()
        && first.getattr("kind")?.lt(first.getattr("VAR_POSITIONAL")?)?
    {
        parameters.remove(0);
    }
    signature.call_method("replace", (), Some(&[("parameters", parameters)].into_py_dict(signature.py())?))
}

/// Binds by the signature that a builtin advertises. It is a `ValueError` if it has none.
pub(super) fn bind_by_signature<'py>(
    callable: &Bound<'py, PyAny>,
    args: Vec<Bound<'py, PyAny>>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyDict>> {
    let args = pyo3::types::PyTuple::new(callable.py(), args)?;
    let bound = standard_signature(callable)?.call_method("bind", args, Some(keywords))?;
    bound.call_method0("apply_defaults")?;
    Ok(bound.getattr("arguments")?.cast_into()?)
}
