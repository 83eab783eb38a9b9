//! The text of a whole module.

use livescope_runtime::code::Code;
use livescope_runtime::{Exception, function};
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyModule, PyType};

use super::candidate::Candidate;
use super::class::{FunctionIn, LiveClass};
use super::definition::{describe, find_definition};
use super::origin::Origin;
use super::search::search;

/// A module's text. Its own code is gone once it has run, so in a file that may have been edited, its
/// functions and methods are checked. The errors are those of [`function_source`](super::function_source).
pub fn module_source<'py>(module: &Bound<'py, PyModule>, function_in: FunctionIn) -> PyResult<String> {
    let py = module.py();
    let subject = format!("module '{}'", module.name().map(|name| name.to_string()).unwrap_or_default());
    let Some(origin) = Origin::of_module(module) else {
        return Err(
            Exception::SourceUnavailable.new_err(py, format!("no source for {subject}: it has no file"))
        );
    };
    let find = |candidate: &Candidate<'_, 'py>| {
        for member in module.dict().values().iter().filter(|_| !candidate.document.predates_interpreter(py)) {
            let functions = match member.cast::<PyType>() {
                Ok(class) => LiveClass::of(class, function_in)?.methods,
                Err(_) => function_in(&member)?.into_iter().collect(),
            };
            for function in functions {
                let code = function::code(&function)?;
                if origin.is_file(&code.file_name()?)
                    && find_definition(&code, Some(&function), candidate)?.is_none()
                {
                    return Ok(None);
                }
            }
        }
        Ok(Some(candidate.document.text.as_str().to_owned()))
    };
    search(&origin, || subject, find)
}

/// The text that the code of a whole module was compiled from, as [`code_source`](super::code_source) gives a
/// definition's.
pub fn module_code_source<'py>(
    code: &Bound<'py, PyCode>,
    globals: Option<Bound<'py, PyDict>>,
) -> PyResult<String> {
    let code = Code::cast(code.clone().into_any())?;
    search(
        &Origin::of_code(&code, globals)?,
        || describe(&code),
        |candidate| {
            Ok(candidate.compiles_to("<module>", &code)?.then(|| candidate.document.text.as_str().to_owned()))
        },
    )
}
