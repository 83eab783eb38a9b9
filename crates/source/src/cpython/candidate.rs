//! Verifying that code was compiled from a text.

use livescope_runtime::code::Code;
use pyo3::prelude::*;

use super::compiled::{FUTURE_FLAGS, Recipe};
use super::document::Document;
use super::origin::Origin;
use super::same_code::has_code;

/// A text that the code of an origin may have been compiled from.
pub(super) struct Candidate<'a, 'py> {
    pub document: &'a Document,
    pub origin: &'a Origin<'py>,
}

impl<'py> Candidate<'_, 'py> {
    /// Whether this is a file that may have been written after it was imported.
    pub fn may_be_edited(&self) -> bool {
        self.document.may_be_edited(self.origin.py())
    }

    /// Whether the text's definition of `name` compiles to `code`, positions and all.
    pub fn compiles_to(&self, name: &str, code: &Code<'py>) -> PyResult<bool> {
        let py = self.origin.py();
        // Check the name too: `code.replace` can rename code, but a different name may also mean that the file was
        // edited.
        let is_named = code.name().to_string_lossy() == name
            || code.qualified_name().to_string_lossy().rsplit('.').next() == Some(name)
            || self.document.predates_interpreter(py);
        if !is_named {
            return Ok(false);
        }
        if self.document.pyc().map_or(Ok(false), |pyc| has_code(pyc, name, code))? {
            return Ok(true);
        }
        let (loader, future_flags) = (self.origin.loader(), code.flags() & FUTURE_FLAGS);
        let is_made_by =
            |recipe| has_code(&*self.document.compiled(py, recipe, loader.as_ref())?, name, code);
        Ok(is_made_by(Recipe::Whole(future_flags))?
            || Recipe::of_loader(loader.as_ref(), future_flags).map_or(Ok(false), is_made_by)?)
    }
}
