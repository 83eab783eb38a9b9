//! Arrays and other buffers, hashed where they lie.

use std::ffi::CStr;
use std::slice;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::cpython::unless_raised;
use crate::digest::Encoder;
use crate::tag::Tag;

/// How much is hashed between two looks for a signal.
const PIECE: usize = 1 << 24;

/// An exported buffer. Exporters may point into the structure, so it must not move.
struct Exported(Box<ffi::Py_buffer>);

impl Drop for Exported {
    fn drop(&mut self) {
        // SAFETY: it was filled by `PyObject_GetBuffer`, on this thread, which is still attached.
        unsafe { ffi::PyBuffer_Release(&raw mut *self.0) }
    }
}

/// Writes the format, shape, memory order and bytes. False, with nothing written, if the object gives no
/// buffer or one that holds addresses.
pub(crate) fn write(object: &Bound<'_, PyAny>, out: &mut Encoder) -> PyResult<bool> {
    let py = object.py();
    let mut view = Box::new(ffi::Py_buffer::new());
    // SAFETY: the object is live, and the structure is ours to fill.
    if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut *view, ffi::PyBUF_RECORDS_RO) } != 0 {
        return unless_raised::<()>(py, Err(PyErr::fetch(py))).map(|_| false);
    }
    let exported = Exported(view);
    let view = &*exported.0;
    // SAFETY: a format is a C string, and the shape and strides have `ndim` items, if they are given.
    let (format, shape, strides) = unsafe {
        let per_axis = |values: *mut isize| {
            if values.is_null() { &[] } else { slice::from_raw_parts(values, view.ndim as usize) }
        };
        let format = if view.format.is_null() { c"B" } else { CStr::from_ptr(view.format) };
        (format.to_bytes(), per_axis(view.shape), per_axis(view.strides))
    };
    // Field names stand between colons.
    if format.split(|&byte| byte == b':').step_by(2).any(holds_address) {
        return Ok(false);
    }
    // SAFETY: the view is valid.
    let order =
        [b'C', b'F'].into_iter().find(|&order| unsafe { ffi::PyBuffer_IsContiguous(view, order as _) } != 0);
    out.field(Tag::Buffer, format);
    out.number(view.itemsize as usize);
    out.number(shape.len());
    shape.iter().for_each(|&length| out.number(length as usize));
    out.open(if order == Some(b'F') { Tag::ColumnMajor } else { Tag::RowMajor }, view.len as usize);

    // The innermost axes that lie side by side are one run of bytes; the others are counted through.
    let (mut outer, mut run) = if order.is_some() { (0, view.len) } else { (shape.len(), view.itemsize) };
    while outer > 0 && strides[outer - 1] == run {
        outer -= 1;
        run *= shape[outer];
    }
    let (mut indices, mut offset, mut unchecked) = (vec![0; outer], 0, 0);
    for _ in 0..view.len.checked_div(run).unwrap_or(0) {
        // SAFETY: the indices are within the shape, so the exporter keeps these bytes until the release.
        let bytes = unsafe { slice::from_raw_parts(view.buf.cast::<u8>().offset(offset), run as usize) };
        for piece in bytes.chunks(PIECE) {
            out.content(piece);
            unchecked += piece.len();
            if unchecked >= PIECE {
                unchecked = 0;
                py.check_signals()?;
            }
        }
        for axis in (0..outer).rev() {
            indices[axis] += 1;
            offset += strides[axis];
            if indices[axis] < shape[axis] {
                break;
            }
            offset -= strides[axis] * std::mem::take(&mut indices[axis]);
        }
    }
    Ok(true)
}

/// `Z` is a pointer to wide text, unless a float's code follows and makes it a complex number.
fn holds_address(codes: &[u8]) -> bool {
    let is_complex = |at: usize| codes.get(at + 1).is_some_and(|next| b"efdg".contains(next));
    codes.iter().enumerate().any(|(at, code)| b"OPzX&".contains(code) || *code == b'Z' && !is_complex(at))
}
