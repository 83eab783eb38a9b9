//! `livescope.parser`: text and live definitions as `ast` nodes.

use livescope::inspect::cpython::{Callee, class_source};
use livescope::source::cpython::function_source;
use livescope::syntax::Kind;
use livescope::syntax::cpython::{parse_definition, parse_module, to_ast, with_exact_positions};
use livescope_runtime::enter;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

/// Returns the `ast` node of the one expression in `src`.
#[pyfunction]
fn parse_expression<'py>(py: Python<'py>, src: &str) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    let tree = parse_module(py, src.trim())?;
    let kinds: Vec<_> = tree.children(tree.root()).take(2).map(|statement| tree.kind(statement)).collect();
    let found = match kinds[..] {
        [Kind::Expr] => {
            return to_ast(py, &tree, |_, _, _| Ok(()))?.getattr("body")?.get_item(0)?.getattr("value");
        }
        [] => "nothing".into(),
        [kind] => format!("a statement ({kind:?})"),
        _ => "several statements".into(),
    };
    Err(PyValueError::new_err(format!("expected exactly one expression, but found {found}")))
}

/// Returns the `ast` node of a function or class, and the dedented text that its positions refer to.
#[pyfunction]
#[pyo3(signature = (entity, future_features = None))]
fn parse_entity<'py>(
    entity: &Bound<'py, PyAny>,
    future_features: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, String)> {
    enter()?;
    let py = entity.py();
    let definition = match entity.cast::<PyType>() {
        Ok(class) => class_source(class)?,
        Err(_) => function_source(&Callee::of(entity, false)?.function)?,
    };
    let mut preamble = String::new();
    if let Some(features) = future_features.filter(|_| !definition.is_lambda()) {
        if features.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err("future_features must be a collection of names, not one str"));
        }
        for feature in features.try_iter()? {
            preamble.extend(["from __future__ import ", feature?.extract()?, "\n"]);
        }
    }
    let definition = definition.dedented(preamble.lines().count() as u32 + 1);
    let tree = parse_definition(py, &definition)?;
    let node = to_ast(py, &*with_exact_positions(py, &tree, &definition)?, |_, _, _| Ok(()))?;
    Ok((node, preamble + definition.text()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(parse_expression, module)?)?;
    module.add_function(wrap_pyfunction!(parse_entity, module)?)
}
