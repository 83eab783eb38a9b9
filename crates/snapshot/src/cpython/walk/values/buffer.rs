//! Arrays and other buffers, hashed where they lie.

use livescope_runtime::buffer::Buffer;
use livescope_runtime::unless_raised;
use pyo3::prelude::*;

use crate::cpython::walk::{Object, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes the format, shape and bytes. False, with nothing written, if the object gives no
    /// buffer or one that holds addresses.
    pub(super) fn buffer(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let py = self.py;
        let Some(buffer) = unless_raised(py, Buffer::of(object))? else { return Ok(false) };
        // Field names stand between colons.
        let is_data = !buffer.format().split(|&byte| byte == b':').step_by(2).any(holds_address);
        let Some(out) = self.key.encoder().filter(|_| is_data) else { return Ok(false) };
        out.field(Tag::Buffer, buffer.format());
        out.number(buffer.item_size());
        out.number(buffer.shape().len());
        buffer.shape().iter().for_each(|&length| out.number(length as usize));
        out.open(Tag::Items, buffer.size());
        buffer.read(py, |piece| out.content(piece))?;
        self.notes.parts.add_buffer(&buffer);
        self.note_memory(&buffer);
        Ok(true)
    }
}

/// `Z` is a pointer to wide text, unless a float's code follows and makes it a complex number.
fn holds_address(codes: &[u8]) -> bool {
    let is_complex = |at: usize| codes.get(at + 1).is_some_and(|next| b"efdg".contains(next));
    codes.iter().enumerate().any(|(at, code)| b"OPzX&".contains(code) || *code == b'Z' && !is_complex(at))
}
