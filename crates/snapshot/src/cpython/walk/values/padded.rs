//! Arrays whose items have padding, which is hashed as zeros.

use livescope_runtime::buffer::Buffer;
use livescope_runtime::{class, descriptor, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::layout::{Contents, Layout};
use crate::cpython::walk::{Object, Walk, known};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes an array or an array's item if it has padding, and says whether it has.
    pub(super) fn padded(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> PyResult<bool> {
        if !layout.may_have_padding || !self.key.is_on() {
            return Ok(false);
        }
        let (py, native) = (self.py, class::native_base(&layout.class));
        let field = |name: &Bound<'py, PyString>| descriptor::read(&class::member(&native, name)?, object);
        let Some(dtype) = field(intern!(py, "dtype")) else { return Ok(false) };
        let Some(mask) = unless_raised(py, known::data_mask(&dtype))?.flatten() else { return Ok(false) };
        // An array with dates in it has no buffer.
        let buffer = match unless_raised(py, Buffer::of(object))? {
            Some(buffer) => {
                self.note_memory(&buffer);
                buffer
            }
            None => Buffer::of(&native.call_method1(intern!(py, "tobytes"), (object,))?)?,
        };
        self.put_as("dtype", Some(dtype))?;
        self.put_as("shape", field(intern!(py, "shape")))?;
        if let Some(fields) = self.key.encoder() {
            fields.open(Tag::Items, buffer.size());
            let (mut masked, mut place) = (Vec::new(), 0);
            buffer.read(py, |mut piece| {
                masked.clear();
                while !piece.is_empty() {
                    let (item, rest) = piece.split_at(piece.len().min(mask.len() - place));
                    masked.extend(item.iter().zip(&mask[place..]).map(|(byte, mask)| byte & mask));
                    (piece, place) = (rest, (place + item.len()) % mask.len());
                }
                fields.content(&masked);
            })?;
        }
        if layout.contents != Contents::Frozen {
            self.unwatched(format!("an object of type {}", class::qualname(&layout.class)));
        }
        self.attributes(object, layout, layout.bookkeeping).map(|()| true)
    }
}
