//! Whether to believe that code was compiled from a text.

use std::ops::Range;

use livescope_runtime::{class, intern};
use pyo3::exceptions::{PyException, PyMemoryError, PyRecursionError};
use pyo3::prelude::*;

use super::compiled::Recipe;
use super::document::Document;
use super::origin::Origin;
use super::same_code::{is_extension, is_same};
use super::spot_check;
use crate::cpython::bytecode::Code;

/// A text, and what is known about it.
pub(super) struct Evidence<'a, 'py> {
    pub document: &'a Document,
    pub origin: &'a Origin<'py>,
    /// The file has held this text since before the interpreter started.
    pub is_unedited: bool,
}

impl<'py> Evidence<'_, 'py> {
    /// Whether the text is a file's, written since the interpreter started.
    pub fn may_be_edited(&self) -> bool {
        self.document.stamp().is_some() && !self.is_unedited
    }

    /// Whether `code` comes from the definition of `name` that fills `range`.
    pub fn supports(&self, code: &Code<'py>, name: &str, range: &Range<usize>) -> PyResult<bool> {
        let py = self.origin.py();
        let text = &self.document.text;
        let has_name =
            code.object.getattr(intern!(py, "co_name"))?.extract::<&str>().is_ok_and(|it| it == name);
        if self.is_unedited && has_name && spot_check::agrees(code, text, range)? {
            return Ok(true);
        }
        // `code.replace` may give it a new name, but so may an edit to the file.
        let qualified_name = code.object.getattr(intern!(py, "co_qualname"))?.to_string();
        if !has_name && !self.is_unedited && qualified_name.rsplit('.').next() != Some(name) {
            return Ok(false);
        }
        let loader = self.origin.loader();
        let hook = loader.as_ref().map(Hook::of).transpose()?.flatten();
        if self.is_unedited && has_name && hook.is_some_and(|hook| hook != Hook::Repeatable(Recipe::Pytest)) {
            return Ok(true);
        }
        let any = |recipe, test: fn(&Bound<'py, PyAny>, &Bound<'py, PyAny>) -> PyResult<bool>| {
            let compiled = self.document.compiled(py, recipe, loader.as_ref())?;
            for candidate in compiled.named(py, name, code.first_line) {
                if test(candidate, &code.object)? {
                    return Ok(true);
                }
            }
            PyResult::Ok(false)
        };
        let future = code.flags()? & Recipe::FUTURE_FLAGS;
        Ok(any(Recipe::Whole(future), is_same)?
            || match hook {
                Some(Hook::Repeatable(recipe)) => any(recipe, is_same)?,
                Some(Hook::Unknown) => {
                    has_name
                        && spot_check::fits(code, text, range)?
                        && any(Recipe::Whole(future), is_extension)?
                }
                None => loader.is_none() && any(Recipe::ByStatement(future), is_same)?,
            })
    }
}

/// A loader that may have rewritten what it imported.
#[derive(Clone, Copy, PartialEq)]
enum Hook {
    Repeatable(Recipe),
    Unknown,
}

impl Hook {
    fn of(loader: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let class = loader.get_type();
        let module = class.module().map(|name| name.to_string()).unwrap_or_default();
        // The frozen and built-in importers are classes, used as they are.
        Ok(match module.as_str() {
            "_frozen_importlib_external" | "importlib._bootstrap_external" | "zipimport" | "builtins" => None,
            "_pytest.assertion.rewrite" => Some(Self::Repeatable(Recipe::Pytest)),
            _ => match class::member(&class, intern!(loader.py(), "source_to_code")) {
                Some(_) if Self::only_compiles(loader)? => Some(Self::Repeatable(Recipe::Loader)),
                _ => Some(Self::Unknown),
            },
        })
    }

    /// Whether the loader runs what its `source_to_code` gives, as the standard `exec_module` does.
    fn only_compiles(loader: &Bound<'_, PyAny>) -> PyResult<bool> {
        let py = loader.py();
        let standard = py.import("_frozen_importlib_external")?.getattr("SourceLoader")?;
        let is_inherited = |name| {
            let own = class::member(&loader.get_type(), name);
            standard.getattr(name).map(|method| own.is_some_and(|own| own.is(method)))
        };
        Ok(!is_inherited(intern!(py, "source_to_code"))?
            || is_inherited(intern!(py, "exec_module"))? && is_inherited(intern!(py, "get_code"))?)
    }
}

/// The error, if it may say something about a text. An interrupt, or a lack of stack or memory, must go on.
pub(super) fn ordinary(py: Python<'_>, error: PyErr) -> PyResult<PyErr> {
    let is_passing =
        error.is_instance_of::<PyRecursionError>(py) || error.is_instance_of::<PyMemoryError>(py);
    if error.is_instance_of::<PyException>(py) && !is_passing { Ok(error) } else { Err(error) }
}
