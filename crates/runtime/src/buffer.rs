//! The memory of an array, or of any other object with the buffer protocol.

use std::ffi::CStr;
use std::marker::PhantomData;

use pyo3::ffi;
use pyo3::prelude::*;

/// How much is copied at a time: little enough to stay in the processor's cache.
const PIECE_BYTES: usize = 64 << 10;

/// An object's memory, which stays where it is until this is dropped.
pub struct Buffer<'py> {
    /// Boxed, because an exporter may point into the structure.
    view: Box<ffi::Py_buffer>,
    attached: PhantomData<Python<'py>>,
}

impl<'py> Buffer<'py> {
    /// Asks `object` for its memory. From 3.12 on, that may run a `__buffer__` written in Python.
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is live, and the structure is ours to fill.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut *view, ffi::PyBUF_RECORDS_RO) } {
            0 => Ok(Self { view, attached: PhantomData }),
            _ => Err(PyErr::fetch(object.py())),
        }
    }

    /// The type of an item, in the notation of the `struct` module.
    pub fn format(&self) -> &[u8] {
        // SAFETY: a format that is given is a C string, which the exporter keeps until the release.
        if self.view.format.is_null() { b"B" } else { unsafe { CStr::from_ptr(self.view.format) }.to_bytes() }
    }

    /// Where the first item is, for telling whether two buffers share memory.
    pub fn address(&self) -> usize {
        self.view.buf.addr()
    }

    pub(crate) fn start(&self) -> *const u8 {
        self.view.buf.cast()
    }

    /// The size of an item, in bytes.
    pub fn item_size(&self) -> usize {
        self.view.itemsize as usize
    }

    /// The size of all the items, in bytes.
    pub fn size(&self) -> usize {
        self.view.len as usize
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[isize] {
        self.per_axis(self.view.shape)
    }

    /// The bytes from one item to the next, on each axis. It may be empty for memory in C order.
    pub fn strides(&self) -> &[isize] {
        self.per_axis(self.view.strides)
    }

    /// Whether the items lie side by side in C order.
    fn is_contiguous(&self) -> bool {
        // SAFETY: the view is valid.
        unsafe { ffi::PyBuffer_IsContiguous(&*self.view, b'C' as _) != 0 }
    }

    /// Gives `consume` all the bytes, piece by piece, in C order.
    ///
    /// Each piece is a copy, because Python code may write to the memory at any time. Signal handlers run
    /// between pieces, and their exception ends the reading.
    pub fn read(&self, py: Python<'py>, mut consume: impl FnMut(&[u8])) -> PyResult<()> {
        let (shape, strides) = (self.shape(), self.strides());
        // The contiguous innermost axes form one run of bytes. The loop iterates over the outer axes.
        let (mut outer, mut run) = match self.is_contiguous() {
            true => (0, self.view.len),
            false => (shape.len(), self.view.itemsize),
        };
        while outer > 0 && strides[outer - 1] == run {
            outer -= 1;
            run *= shape[outer];
        }
        let mut piece = Vec::with_capacity(self.size().min(PIECE_BYTES));
        let (mut indices, mut offset) = (vec![0; outer], 0);
        for _ in 0..self.view.len.checked_div(run).unwrap_or(0) {
            let mut copied = 0;
            while copied < run {
                let count = ((run - copied) as usize).min(PIECE_BYTES - piece.len());
                // SAFETY: the indices are within the shape, so the exporter keeps these bytes until the
                // release. No Python code runs while the slice exists.
                piece.extend_from_slice(unsafe {
                    std::slice::from_raw_parts(self.view.buf.cast::<u8>().offset(offset + copied), count)
                });
                copied += count as isize;
                if piece.len() == PIECE_BYTES {
                    consume(&piece);
                    piece.clear();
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
        consume(&piece);
        Ok(())
    }

    fn per_axis(&self, values: *const isize) -> &[isize] {
        if values.is_null() {
            &[]
        } else {
            // SAFETY: the shape and the strides have `ndim` items if they are given, and are kept until the release.
            unsafe { std::slice::from_raw_parts(values, self.view.ndim as usize) }
        }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: `PyObject_GetBuffer` filled it, on this thread, which is still attached.
        unsafe { ffi::PyBuffer_Release(&raw mut *self.view) }
    }
}
