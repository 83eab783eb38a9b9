//! The class that a parameter's annotation is, or names. No annotation is evaluated.

use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::intern;
use livescope_syntax::{Kind, Symbol};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple, PyType};

use super::Analysis;
use super::enclosing::{Enclosing, enclosing};
use super::frame::Frame;
use super::options::parameter_names;

type Object<'py> = Bound<'py, PyAny>;

pub(super) fn annotated_class<'py>(
    function: &Bound<'py, PyFunction>,
    analysis: &Analysis,
    parameter: Symbol,
) -> PyResult<Option<Object<'py>>> {
    let py = function.py();
    let (is_stored, lazy) = (has_stored_annotations(function), lazy_annotations(function)?);
    if !is_stored && lazy.is_none() {
        return Ok(None);
    }
    let as_written =
        |scope| written_annotation(analysis, parameter).map_or(Ok(None), |text| named(scope, &text));
    let annotation = match &lazy {
        // `functools.wraps` has put another function's annotations here.
        _ if function.hasattr(intern!(py, "__wrapped__"))? => as_written(function)?,
        Some(annotate) if !is_stored => as_written(annotate)?,
        _ => {
            let annotations = function.getattr(intern!(py, "__annotations__"))?;
            match annotations.cast::<PyDict>()?.get_item(analysis.identifier(py, parameter))? {
                Some(text) if text.is_exact_instance_of::<PyString>() => {
                    named(function, &text.cast::<PyString>()?.to_string_lossy())?
                }
                value => value,
            }
        }
    };
    let Some(class) = annotation.filter(Bound::is_instance_of::<PyType>) else { return Ok(None) };
    // The annotation of `*args` is that of each item.
    let (names, plain) = parameter_names(function)?;
    let collects =
        names.iter().skip(plain).any(|name| name.eq(analysis.identifier(py, parameter)).unwrap_or(true));
    Ok((!collects).then_some(class))
}

#[inline]
fn has_stored_annotations(function: &Bound<'_, PyFunction>) -> bool {
    let fields = function.as_ptr().cast::<ffi::PyFunctionObject>();
    // SAFETY: it is a live function. The field is only compared, and is read atomically.
    let annotations = unsafe { std::sync::atomic::AtomicPtr::from_ptr(&raw mut (*fields).func_annotations) };
    !annotations.load(std::sync::atomic::Ordering::Relaxed).is_null()
}

/// From 3.14 on, annotations are the body of a function that has not run yet.
fn lazy_annotations<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Option<Bound<'py, PyFunction>>> {
    if !cfg!(Py_3_14) {
        return Ok(None);
    }
    Ok(function.getattr(intern!(function.py(), "__annotate__"))?.cast_into().ok())
}

fn written_annotation(analysis: &Analysis, parameter: Symbol) -> Option<String> {
    let (tree, reads) = (analysis.tree()?, analysis.reads());
    let mut parameters =
        tree.children(tree.children(tree.root()).next()?).filter(|&node| tree.kind(node) == Kind::Arg);
    let annotation =
        tree.children(parameters.find(|&node| tree.identifier(node) == Some(parameter))?).next()?;
    match tree.constant(annotation) {
        Some(constant) => constant.as_str().map(str::to_owned),
        None => Some(reads.names().qual_name(reads.names().at(annotation)?, reads.symbols()).to_string()),
    }
}

/// The value of a dotted name, as code in `function` would find it.
fn named<'py>(function: &Bound<'py, PyFunction>, text: &str) -> PyResult<Option<Object<'py>>> {
    let py = function.py();
    // Under `from __future__ import annotations`, a quoted name keeps its quotes.
    let parts: Vec<_> = text.trim().trim_matches(['\'', '"']).split('.').collect();
    if !parts.iter().all(|part| part.chars().all(|letter| letter == '_' || letter.is_alphanumeric())) {
        return Ok(None);
    }
    let mut found = variable(function, &PyString::new(py, parts[0]))?;
    for part in &parts[1..] {
        let Some(base) = found else { break };
        found = attribute(&base, &PyString::new(py, part), Evaluate::None)?.found();
    }
    Ok(found)
}

fn variable<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Object<'py>>> {
    let (py, frame) = (function.py(), Frame::of(function));
    let code = function.getattr(intern!(py, "__code__"))?;
    let free = code.getattr(intern!(py, "co_freevars"))?.cast_into::<PyTuple>()?;
    let cell = |name: &Bound<'py, PyString>| {
        free.iter().position(|free| free.eq(name).unwrap_or(false)).map(|index| frame.cell(index).ok())
    };
    if let Some(Some(members)) = cell(intern!(py, "__classdict__"))
        && let Some(member) = members.cast::<PyDict>().map_or(Ok(None), |members| members.get_item(name))?
    {
        return Ok(Some(member));
    }
    if let Some(value) = cell(name) {
        return Ok(value);
    }
    Ok(match enclosing(&code, &frame, name)? {
        Enclosing::Unbound => frame.global(name, Evaluate::None)?.value.ok(),
        Enclosing::Member(class) => Some(class),
        Enclosing::Lost => None,
    })
}
