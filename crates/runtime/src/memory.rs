//! A quick look at an array's memory, for telling whether it has changed. No Python code runs while bytes are read.

use std::ffi::{CStr, c_int};
use std::slice::from_raw_parts;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::intern;

/// The start of NumPy's `PyArrayObject_fields`, which is the same in NumPy 1 and 2.
#[repr(C)]
struct ArrayFields {
    head: ffi::PyObject,
    data: *const u8,
    axis_count: c_int,
    shape: *const isize,
    strides: *const isize,
    base: *mut ffi::PyObject,
    dtype: *mut ffi::PyObject,
    flags: c_int,
}

/// `NPY_ARRAY_OWNDATA` and `NPY_ARRAY_WRITEABLE`.
const OWNS_DATA: c_int = 0x4;
const WRITEABLE: c_int = 0x400;

/// The fields of a NumPy array, which are much quicker to read than its buffer is to export.
#[inline]
fn array_fields(object: &Bound<'_, PyAny>) -> Option<*const ArrayFields> {
    let mut class = object.get_type_ptr();
    // SAFETY: the class of a live object is live, as are its bases. The name of each is a C string.
    unsafe {
        while !class.is_null() {
            let is_static = ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_HEAPTYPE) == 0;
            let is_native = is_static || ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_IMMUTABLETYPE) != 0;
            if is_native && CStr::from_ptr((*class).tp_name) == c"numpy.ndarray" {
                return Some(object.as_ptr().cast());
            }
            class = (*class).tp_base;
        }
    }
    None
}

/// The `dtype` of a NumPy array, whatever a subclass defines. `None` for any other object.
pub fn array_dtype<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the array is live, and owns its `dtype`.
    unsafe { Bound::from_borrowed_ptr_or_opt(object.py(), (*array_fields(object)?).dtype) }
}

/// Whether the object is read-only, and so is each object that it takes its memory from.
pub fn is_read_only_throughout(object: &Bound<'_, PyAny>) -> bool {
    let (py, mut object) = (object.py(), object.clone());
    loop {
        let base = if let Some(array) = array_fields(&object) {
            // SAFETY: the array is live, and owns its base if it has one.
            let (flags, base) =
                unsafe { ((*array).flags, Bound::from_borrowed_ptr_or_opt(py, (*array).base)) };
            if flags & (WRITEABLE | OWNS_DATA) != 0 {
                return flags & WRITEABLE == 0;
            }
            base
        } else if object.is_exact_instance_of::<PyMemoryView>() {
            let is_read_only = object.getattr(intern!(py, "readonly")).and_then(|it| it.is_truthy());
            object.getattr(intern!(py, "obj")).ok().filter(|_| is_read_only.unwrap_or(false))
        } else {
            return object.is_exact_instance_of::<PyBytes>();
        };
        let Some(base) = base else { return false };
        object = base;
    }
}

/// Where the items of an array are. It is valid until Python code next runs.
pub struct Memory<'a> {
    start: *const u8,
    /// The size of an item, in bytes.
    pub item_size: usize,
    /// The length of each axis.
    pub shape: &'a [isize],
    /// The bytes from one item to the next, on each axis. It may be empty for memory in C order.
    pub strides: &'a [isize],
}

/// How NumPy reads the items of an array.
pub struct ItemType {
    dtype: Py<PyAny>,
    size: usize,
}

impl ItemType {
    /// `None` unless `array` is a NumPy array.
    pub fn of(array: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let Some(dtype) = array_dtype(array) else { return Ok(None) };
        let size = dtype.getattr(intern!(array.py(), "itemsize"))?.extract()?;
        Ok(Some(Self { dtype: dtype.unbind(), size }))
    }

    /// The `dtype` object.
    pub fn dtype(&self) -> &Py<PyAny> {
        &self.dtype
    }

    /// Shows `read` the memory of a NumPy array that has this very `dtype`. `read` must run no Python code.
    #[inline]
    pub fn with_memory<R>(&self, array: &Bound<'_, PyAny>, read: impl FnOnce(&Memory<'_>) -> R) -> Option<R> {
        let fields = array_fields(array)?;
        // SAFETY: the array is live, and has a length and a stride for each axis. Only Python code replaces them.
        let memory = unsafe {
            if (*fields).dtype != self.dtype.as_ptr() {
                return None;
            }
            let per_axis = |values| match (*fields).axis_count {
                0 => &[][..],
                count => from_raw_parts(values, count as usize),
            };
            let (shape, strides) = (per_axis((*fields).shape), per_axis((*fields).strides));
            Memory { start: (*fields).data, item_size: self.size, shape, strides }
        };
        Some(read(&memory))
    }
}

impl<'a> Memory<'a> {
    /// The memory that a buffer exposes.
    pub fn of_buffer(buffer: &'a Buffer<'_>) -> Self {
        // Without strides the items are contiguous, and can be read as one.
        let item_size = if buffer.strides().is_empty() { buffer.size() } else { buffer.item_size() };
        Self { start: buffer.start(), item_size, shape: buffer.shape(), strides: buffer.strides() }
    }

    /// Where the first item is.
    #[inline]
    pub fn address(&self) -> usize {
        self.start.addr()
    }

    /// Shows `consume` every item's bytes, in runs. Equal shapes and strides give the same order.
    #[inline]
    pub fn for_each_run(&self, mut consume: impl FnMut(&[u8])) {
        for_each_run(self.item_size, self.shape, self.strides, |offset, length| {
            // SAFETY: a run lies between the array's first and last byte, and no Python code runs to free them.
            consume(unsafe { from_raw_parts(self.start.offset(offset), length) });
        });
    }
}

/// Gives the offset and the length of runs of bytes that together cover every item.
#[inline]
fn for_each_run(item_size: usize, shape: &[isize], strides: &[isize], mut visit: impl FnMut(isize, usize)) {
    let (mut lowest, mut extent, mut total) = (0, item_size, item_size);
    for (&length, &stride) in shape.iter().zip(strides) {
        if length == 0 {
            return;
        }
        lowest += (length - 1) * stride.min(0);
        extent += (length - 1) as usize * stride.unsigned_abs();
        total = total.saturating_mul(if stride == 0 { 1 } else { length as usize });
    }
    if extent > total {
        for_each_scattered_run(item_size, shape, strides, lowest, &mut visit);
    } else if extent > 0 && item_size > 0 {
        // Contiguous in some order of the axes, or overlapping, as sliding windows are.
        visit(lowest, extent);
    }
}

fn for_each_scattered_run(
    item_size: usize,
    shape: &[isize],
    strides: &[isize],
    lowest: isize,
    visit: &mut impl FnMut(isize, usize),
) {
    let axes = strides.iter().map(|stride| stride.abs()).zip(shape.iter().copied());
    let mut axes: SmallVec<[_; 4]> = axes.filter(|&(stride, length)| stride != 0 && length > 1).collect();
    axes.sort_unstable();
    let mut run = item_size as isize;
    while let Some(&(stride, length)) = axes.first().filter(|&&(stride, _)| stride <= run) {
        run += (length - 1) * stride;
        axes.remove(0);
    }
    let (mut indices, mut offset) = (SmallVec::<[isize; 4]>::from_elem(0, axes.len()), lowest);
    'runs: loop {
        visit(offset, run as usize);
        for (index, &(stride, length)) in indices.iter_mut().zip(&axes) {
            *index += 1;
            offset += stride;
            if *index < length {
                continue 'runs;
            }
            offset -= stride * std::mem::take(index);
        }
        return;
    }
}

#[cfg(test)]
mod tests {
    fn runs(shape: &[isize], strides: &[isize]) -> Vec<(isize, usize)> {
        let mut runs = Vec::new();
        super::for_each_run(8, shape, strides, |offset, length| runs.push((offset, length)));
        runs
    }

    #[test]
    fn contiguous_memory_is_one_run_in_any_order() {
        assert_eq!(runs(&[], &[]), [(0, 8)]);
        assert_eq!(runs(&[2, 3], &[24, 8]), [(0, 48)]);
        assert_eq!(runs(&[2, 3], &[8, 16]), [(0, 48)]);
        assert_eq!(runs(&[2, 3], &[-24, 8]), [(-24, 48)]);
    }

    #[test]
    fn repeated_items_are_read_once() {
        assert_eq!(runs(&[1 << 40, 3], &[0, 8]), [(0, 24)]);
        assert_eq!(runs(&[1 << 40, 2], &[0, 16]), [(0, 8), (16, 8)]);
        assert_eq!(runs(&[10, 3], &[8, 8]), [(0, 96)]);
    }

    #[test]
    fn gaps_are_skipped() {
        assert_eq!(runs(&[2, 2], &[80, 8]), [(0, 16), (80, 16)]);
        assert_eq!(runs(&[2, 2], &[-16, 80]), [(-16, 8), (0, 8), (64, 8), (80, 8)]);
        assert_eq!(runs(&[2, 0], &[80, 8]), []);
    }
}
