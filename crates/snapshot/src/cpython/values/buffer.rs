//! Arrays and other buffers, hashed where they lie.

use livescope_digest::Tag;
use livescope_rules::padding;
use livescope_runtime::buffer::Buffer;
use livescope_runtime::{class, descriptor, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::cpython::Object;
use crate::cpython::reader::Layout;
use crate::cpython::sink::Sink;

/// Writes the format, shape and bytes. False, with nothing written, if the object gives no
/// buffer or one that holds addresses.
pub(super) fn buffer<'py>(sink: &mut Sink<'_, 'py>, object: &Object<'py>) -> PyResult<bool> {
    let py = object.py();
    let Some(buffer) = unless_raised(py, Buffer::of(object))? else { return Ok(false) };
    // Field names stand between colons.
    if buffer.format().split(|&byte| byte == b':').step_by(2).any(holds_address) {
        return Ok(false);
    }
    if let Some(out) = sink.encoder() {
        out.field(Tag::Buffer, &padding::format_after_pickling(object, buffer.format()));
        out.number(buffer.item_size());
        out.number(buffer.shape().len());
        for &length in buffer.shape() {
            out.number(length as usize);
        }
        out.number(usize::from(is_in_fortran_order(&buffer)));
        out.open(Tag::Items, buffer.size());
        buffer.read(py, |piece| out.content(piece))?;
    }
    sink.note_buffer(&buffer);
    Ok(true)
}

/// `Z` is a pointer to wide text, unless a float's code follows and makes it a complex number.
fn holds_address(codes: &[u8]) -> bool {
    let is_complex = |at: usize| codes.get(at + 1).is_some_and(|next| b"efdg".contains(next));
    codes.iter().enumerate().any(|(at, code)| b"OPzX&".contains(code) || *code == b'Z' && !is_complex(at))
}

/// Whether it is contiguous in Fortran order, and not in C order too. A pickle keeps that, and no other layout.
fn is_in_fortran_order(buffer: &Buffer<'_>) -> bool {
    let (mut expected, mut long_axes) = (buffer.item_size() as isize, 0);
    for (&length, &stride) in buffer.shape().iter().zip(buffer.strides()).filter(|(length, _)| **length != 1)
    {
        if stride != expected {
            return false;
        }
        (expected, long_axes) = (expected.wrapping_mul(length), long_axes + 1);
    }
    long_axes > 1 && buffer.size() > 0
}

/// Writes an array or an array's item whose items have padding, as zeros. False if it has none.
pub(super) fn padded<'py>(
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
) -> PyResult<bool> {
    if !layout.may_have_padding {
        return Ok(false);
    }
    let (py, native) = (object.py(), class::native_base(&layout.class));
    let field = |name: &Bound<'py, PyString>| descriptor::read(&class::member(&native, name)?, object);
    let Some(dtype) = field(intern!(py, "dtype")) else { return Ok(false) };
    let Some(mask) = unless_raised(py, padding::data_mask(&dtype))?.flatten() else { return Ok(false) };
    // An array with dates in it has no buffer.
    let buffer = match unless_raised(py, Buffer::of(object))? {
        Some(buffer) => {
            sink.note_buffer(&buffer);
            buffer
        }
        None => Buffer::of(&native.call_method1(intern!(py, "tobytes"), (object,))?)?,
    };
    sink.put_as("dtype", Some(dtype))?;
    sink.put_as("shape", field(intern!(py, "shape")))?;
    sink.number(usize::from(is_in_fortran_order(&buffer)));
    if let Some(out) = sink.encoder() {
        out.open(Tag::Items, buffer.size());
        let (mut masked, mut offset) = (Vec::new(), 0);
        buffer.read(py, |mut piece| {
            masked.clear();
            while !piece.is_empty() {
                let (item, rest) = piece.split_at(piece.len().min(mask.len() - offset));
                masked.extend(item.iter().zip(&mask[offset..]).map(|(byte, mask)| byte & mask));
                (piece, offset) = (rest, (offset + item.len()) % mask.len());
            }
            out.content(&masked);
        })?;
    }
    Ok(true)
}
