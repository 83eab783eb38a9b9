//! The fields of a function, read directly. No user code runs, except where it says so.

use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple};

use crate::code::Code;
use crate::intern;

/// The pointer that a field holds now, which may be null.
macro_rules! pointer {
    ($function:expr, $field:ident) => {{
        let function: &Bound<'_, PyFunction> = $function;
        let fields = function.as_ptr().cast::<ffi::PyFunctionObject>();
        // SAFETY: it is a live function, and the field is read atomically.
        unsafe { AtomicPtr::from_ptr(&raw mut (*fields).$field) }.load(Ordering::Relaxed)
    }};
}

/// A field that can be assigned to. Without the GIL another thread may free it, so the getter reads it.
macro_rules! assignable {
    ($function:expr, $field:ident, $attribute:literal) => {{
        let (py, value) = ($function.py(), pointer!($function, $field));
        if cfg!(Py_GIL_DISABLED) && !value.is_null() {
            $function.getattr(intern!(py, $attribute)).ok()
        } else {
            // SAFETY: it is null, or the function owns it and the GIL keeps it from being replaced.
            unsafe { Bound::from_borrowed_ptr_or_opt(py, value) }
        }
    }};
}

/// `__code__`. The error is that of an audit hook, on a build without the GIL.
#[inline]
pub fn code<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Code<'py>> {
    Code::cast(assignable!(function, func_code, "__code__").map_or_else(|| function.getattr("__code__"), Ok)?)
}

/// `__globals__`, which need not be exactly a `dict`.
#[inline]
pub fn globals<'py>(function: &Bound<'py, PyFunction>) -> Bound<'py, PyAny> {
    let globals = pointer!(function, func_globals);
    // SAFETY: a live function owns its globals, which are never replaced.
    unsafe { Bound::from_borrowed_ptr(function.py(), globals) }
}

/// `__builtins__`, which may be any object.
#[inline]
pub fn builtins<'py>(function: &Bound<'py, PyFunction>) -> Bound<'py, PyAny> {
    let builtins = pointer!(function, func_builtins);
    // SAFETY: a live function owns its builtins, which are never replaced.
    unsafe { Bound::from_borrowed_ptr(function.py(), builtins) }
}

/// `__closure__`: the cells of the free variables.
#[inline]
pub fn closure<'a, 'py>(function: &'a Bound<'py, PyFunction>) -> Option<Borrowed<'a, 'py, PyTuple>> {
    let closure = pointer!(function, func_closure);
    // SAFETY: a live function owns its closure, which is null or a tuple and is never replaced.
    unsafe { Some(Borrowed::from_ptr_or_opt(function.py(), closure)?.cast_unchecked()) }
}

/// `__closure__[index].cell_contents`. `None` if the cell is empty, or there is none.
#[inline]
pub fn cell_contents<'py>(function: &Bound<'py, PyFunction>, index: usize) -> Option<Bound<'py, PyAny>> {
    let cell = closure(function)?.as_slice().get(index)?.as_ptr();
    // SAFETY: a closure holds only cells, and keeps them. The call gives a new reference, or null if it is empty.
    unsafe { Bound::from_owned_ptr_or_opt(function.py(), ffi::PyCell_Get(cell)) }
}

/// `__defaults__`
#[inline]
pub fn defaults<'py>(function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyTuple>> {
    assignable!(function, func_defaults, "__defaults__")?.cast_into().ok()
}

/// `__kwdefaults__`
#[inline]
pub fn keyword_defaults<'py>(function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyDict>> {
    assignable!(function, func_kwdefaults, "__kwdefaults__")?.cast_into().ok()
}

/// Whether it has annotations that are already evaluated.
#[inline]
pub fn has_stored_annotations(function: &Bound<'_, PyFunction>) -> bool {
    !pointer!(function, func_annotations).is_null()
}

/// `__annotate__`: from 3.14 on, what computes the annotations when they are first read.
#[inline]
pub fn annotate<'py>(_function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyAny>> {
    #[cfg(Py_3_14)]
    return assignable!(_function, func_annotate, "__annotate__").filter(|annotate| !annotate.is_none());
    #[cfg(not(Py_3_14))]
    None
}

/// `__annotations__`, if there are any. From 3.14 on, the first read evaluates them, which runs user code.
#[inline]
pub fn annotations<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Option<Bound<'py, PyDict>>> {
    // The field may hold a tuple, which the getter turns into a dictionary.
    (has_stored_annotations(function) || annotate(function).is_some())
        .then(|| Ok(function.getattr(intern!(function.py(), "__annotations__"))?.cast_into()?))
        .transpose()
}

/// `__dict__`, without making one. Most functions have none.
#[inline]
pub fn attributes<'py>(function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyDict>> {
    assignable!(function, func_dict, "__dict__")?.cast_into().ok()
}

/// An entry of `__dict__`.
#[inline]
pub fn attribute<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    attributes(function).map_or(Ok(None), |attributes| attributes.get_item(name))
}

/// The attributes that can be assigned to, in the order of [`field_pointers`].
pub const FIELD_NAMES: [&str; 5] =
    ["__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__name__"];

/// Where the values of [`FIELD_NAMES`] are now, for comparing. An empty field is null.
#[inline]
pub fn field_pointers(function: &Bound<'_, PyFunction>) -> [*mut ffi::PyObject; 5] {
    [
        pointer!(function, func_code),
        pointer!(function, func_defaults),
        pointer!(function, func_kwdefaults),
        pointer!(function, func_annotations),
        pointer!(function, func_name),
    ]
}
