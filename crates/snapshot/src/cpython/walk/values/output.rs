//! Loggers, streams, progress bars and locks, which count by their class.

use pyo3::prelude::*;

use super::layout::Layout;
use crate::cpython::walk::left_out::LeftOut;
use crate::cpython::walk::{Object, Walk, known};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes standard output or error, under any name, and says whether it is that.
    pub(super) fn standard_output(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> bool {
        let is_standard = layout.can_be_written_to
            && known::standard_outputs(self.py).iter().any(|stream| stream.is(object));
        if is_standard {
            self.key.field(Tag::Note, b"standard output");
        }
        is_standard
    }

    /// A user's subclass may also keep data, such as the records that a handler collects.
    pub(super) fn output(&mut self, layout: &Layout<'py>) -> PyResult<()> {
        if !layout.is_library {
            self.note_left_out(LeftOut::OwnAttributes);
        }
        Ok(())
    }
}
