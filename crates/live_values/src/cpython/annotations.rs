//! The class in a parameter's annotation, found without evaluating the annotation.

use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::{ArgName, function, intern};
use livescope_syntax::{Kind, Symbol};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyType};

use super::Analysis;
use super::enclosing::{Enclosing, enclosing};
use super::variables::{cell, global};

type Object<'py> = Bound<'py, PyAny>;

pub(super) fn annotated_class<'py>(
    function: &Bound<'py, PyFunction>,
    analysis: &Analysis,
    parameter: Symbol,
) -> PyResult<Option<Object<'py>>> {
    let py = function.py();
    let is_stored = function::has_stored_annotations(function);
    // From 3.14 on, annotations are the body of a function that has not run yet.
    let lazy = function::annotate(function).and_then(|annotate| annotate.cast_into::<PyFunction>().ok());
    if !is_stored && lazy.is_none() {
        return Ok(None);
    }
    let as_written =
        |scope| written_annotation(analysis, parameter).map_or(Ok(None), |text| value_of_name(scope, &text));
    let annotation = match &lazy {
        // `functools.wraps` has put another function's annotations here.
        _ if function.hasattr(intern!(py, "__wrapped__"))? => as_written(function)?,
        Some(annotate) if !is_stored => as_written(annotate)?,
        _ => {
            let annotations = function.getattr(intern!(py, "__annotations__"))?;
            match annotations.cast::<PyDict>()?.get_item(analysis.identifier(py, parameter))? {
                Some(text) if text.is_exact_instance_of::<PyString>() => {
                    value_of_name(function, &text.cast::<PyString>()?.to_string_lossy())?
                }
                value => value,
            }
        }
    };
    let Some(class) = annotation.filter(Bound::is_instance_of::<PyType>) else { return Ok(None) };
    // The annotation of `*args` is that of each item.
    let code = function::code(function)?;
    let (parameters, name) =
        (code.parameters(), ArgName(analysis.identifier(py, parameter).clone().into_any()));
    Ok((![parameters.varargs, parameters.varkw].contains(&Some(&name))).then_some(class))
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
fn value_of_name<'py>(function: &Bound<'py, PyFunction>, text: &str) -> PyResult<Option<Object<'py>>> {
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
    let (py, code) = (function.py(), function::code(function)?);
    let free_variable = |name: &Bound<'py, PyString>| {
        code.free_variables()
            .iter()
            .position(|free| free.eq(name).unwrap_or(false))
            .map(|index| cell(function, index).ok())
    };
    if let Some(Some(members)) = free_variable(intern!(py, "__classdict__"))
        && let Some(member) = members.cast::<PyDict>().map_or(Ok(None), |members| members.get_item(name))?
    {
        return Ok(Some(member));
    }
    if let Some(value) = free_variable(name) {
        return Ok(value);
    }
    Ok(match enclosing(function, name)? {
        Enclosing::Unbound => global(function, name, Evaluate::None)?.value.ok(),
        Enclosing::Member(class) => Some(class),
        Enclosing::Lost => None,
    })
}
