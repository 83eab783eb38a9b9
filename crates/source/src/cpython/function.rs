//! The text and the tree of a function.

use std::sync::Arc;

use livescope_runtime::code::Code;
use livescope_runtime::{Exception, function};
use livescope_syntax::cpython::parse_definition;
use livescope_syntax::text::Definition;
use pyo3::exceptions::PySyntaxError;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyFunction, PyString};

use super::definition::{describe, find_definition};
use super::origin::Origin;
use super::parsed::ParsedFunction;
use super::search::{is_lack_of_source, search};
use super::{autoreload, rebuilt};

/// The text that this function object was compiled from. Wrappers are not followed.
///
/// The error is `SourceChanged` if its file has been edited, `SourceUnavailable` if no text can be proved to be
/// the function's, or `LimitExceeded`.
pub fn function_source(function: &Bound<'_, PyFunction>) -> PyResult<Definition> {
    let code = function::code(function)?;
    match rebuilt::find(&code)? {
        Some(parsed) => parsed.definition(function.py()).cloned(),
        None => written_source(function, &code),
    }
}

/// The function's text and tree. The errors are those of [`function_source`].
pub fn parse_function(function: &Bound<'_, PyFunction>) -> PyResult<Arc<ParsedFunction>> {
    let (py, code) = (function.py(), function::code(function)?);
    if let Some(parsed) = rebuilt::find(&code)? {
        return Ok(parsed);
    }
    let definition = written_source(function, &code)?;
    match parse_definition(py, &definition) {
        Ok(tree) => Ok(Arc::new(ParsedFunction::from_text(&code, tree, definition))),
        // An import hook may have compiled a dialect of its own.
        Err(error) if error.is_instance_of::<PySyntaxError>(py) => {
            let message = format!("the text of {} is not Python: {}", describe(&code), error.value(py));
            Err(Exception::SourceUnavailable.new_err(py, message))
        }
        Err(error) => Err(error),
    }
}

/// The definition that a code object was compiled from. `globals` are those that it runs in, if they are known.
///
/// The errors are those of [`function_source`].
pub fn code_source<'py>(
    code: &Bound<'py, PyCode>,
    globals: Option<Bound<'py, PyDict>>,
) -> PyResult<Definition> {
    let (py, code) = (code.py(), Code::cast(code.clone().into_any())?);
    match rebuilt::find(&code)? {
        Some(parsed) => parsed.definition(py).cloned(),
        None => search(
            &Origin::of_code(&code, globals)?,
            || describe(&code),
            |it| find_definition(&code, None, it),
        ),
    }
}

/// The file that the function's lines are in. For a frozen module, it is the file that was frozen.
pub fn file_of<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Bound<'py, PyString>> {
    Ok(Origin::of_function(function, &function::code(function)?)?.file)
}

fn written_source<'py>(function: &Bound<'py, PyFunction>, code: &Code<'py>) -> PyResult<Definition> {
    let origin = Origin::of_function(function, code)?;
    match search(&origin, || describe(code), |candidate| find_definition(code, Some(function), candidate)) {
        Err(error) if is_lack_of_source(function.py(), &error) => {
            autoreload::find_patched(function, code, &origin)?.ok_or(error)
        }
        result => result,
    }
}
