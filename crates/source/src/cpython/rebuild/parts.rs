//! The two halves of `rebuild`, for callers that compile once and make many functions.

use livescope_runtime::code::Code;
use livescope_runtime::{function, intern};
use livescope_syntax::Tree;
use livescope_syntax::text::Definition;
use pyo3::exceptions::PySyntaxError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyTuple};

use super::copy_metadata;
use super::scaffold::Scaffold;
use crate::cpython::parsed::ParsedFunction;
use crate::cpython::rebuilt;

/// Compiles a `def` or lambda whose nodes already have their positions, under the names and file of `model`.
///
/// `variables` are the names that it may take from a closure. `written` is the text that the positions refer to.
pub fn compile_definition<'py>(
    tree: Tree,
    model: &Code<'py>,
    variables: &[String],
    private_class: Option<&str>,
    written: Option<Definition>,
) -> PyResult<Code<'py>> {
    let code = Scaffold::new(&tree, model, variables, private_class)?
        .compile(model)?
        .map_err(|failure| PySyntaxError::new_err(failure.message))?;
    rebuilt::register(&code, ParsedFunction::from_tree(&code, tree, written))?;
    Ok(code)
}

/// A copy of `original` that runs `code`, which must have the same parameters. `__dict__` is not copied.
pub fn with_code<'py>(
    original: &Bound<'py, PyFunction>,
    code: &Bound<'py, PyAny>,
    closure: Option<Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyFunction>> {
    let py = original.py();
    let arguments = (code, function::globals(original), py.None(), function::defaults(original), closure);
    let new = py.get_type::<PyFunction>().call1(arguments)?.cast_into::<PyFunction>()?;
    if let Some(defaults) = function::keyword_defaults(original) {
        new.setattr(intern!(py, "__kwdefaults__"), defaults)?;
    }
    copy_metadata(original, &new)?;
    Ok(new)
}
