//! A code object, without what it reads.

use livescope_bytecode::cpython::copy_code;
use livescope_live_values::cpython::Analysis;
use pyo3::prelude::*;

use crate::cpython::walk::{Object, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes the digest of the code's canonical form, and the objects that a tool has put among its constants.
    pub(crate) fn put_code(&mut self, code: &Object<'py>, analysis: &Analysis) -> PyResult<()> {
        self.key.field(Tag::Digest, &analysis.code_digest().unwrap_or_default());
        if analysis.details().has_foreign_constants {
            self.put_all(&copy_code(code)?.foreign)?;
        }
        Ok(())
    }
}
