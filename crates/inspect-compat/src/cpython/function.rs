//! The fields of function and code objects, read directly.

use std::ffi::c_int;

use livescope_runtime::intern;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple};

use super::name::Name;
use crate::Signature;

/// The start of `PyCodeObject` in `cpython/code.h`, which PyO3 leaves opaque.
#[repr(C)]
struct CodeHead {
    base: ffi::PyVarObject,
    consts_names_exceptions: [*mut ffi::PyObject; 3],
    flags: c_int,
    #[cfg(not(Py_3_12))]
    warmup: c_int,
    argcount: c_int,
    posonlyargcount: c_int,
    kwonlyargcount: c_int,
    other_counts: [c_int; if cfg!(Py_3_12) { 8 } else { 7 }],
    localsplusnames: *mut ffi::PyObject,
}

/// A field that may be empty. Without the GIL another thread may free it, so the getter reads it.
macro_rules! field {
    ($function:expr, $field:ident, $attribute:literal) => {{
        let function: &Bound<'_, PyFunction> = $function;
        if cfg!(Py_GIL_DISABLED) {
            function.getattr(intern!(function.py(), $attribute)).ok()
        } else {
            let object = function.as_ptr().cast::<ffi::PyFunctionObject>();
            // SAFETY: it is a live function, the field is null or owned by it, and we hold the GIL.
            unsafe { Bound::from_borrowed_ptr_or_opt(function.py(), (*object).$field) }
        }
    }};
}

#[inline]
pub(super) fn defaults<'py>(function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyTuple>> {
    field!(function, func_defaults, "__defaults__")?.cast_into().ok()
}

#[inline]
pub(super) fn keyword_defaults<'py>(function: &Bound<'py, PyFunction>) -> Option<Bound<'py, PyDict>> {
    field!(function, func_kwdefaults, "__kwdefaults__")?.cast_into().ok()
}

/// The function's annotations. From 3.14 on, the first read evaluates them.
#[inline]
pub(super) fn annotations<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Option<Bound<'py, PyDict>>> {
    let is_annotated = field!(function, func_annotations, "__annotations__").is_some();
    #[cfg(Py_3_14)]
    let is_annotated = is_annotated || field!(function, func_annotate, "__annotate__").is_some();
    // The field may hold a tuple, which the getter turns into a dictionary.
    is_annotated
        .then(|| Ok(function.getattr(intern!(function.py(), "__annotations__"))?.cast_into()?))
        .transpose()
}

/// Whether anything may have been stored on the function. Most functions have no `__dict__` yet.
#[inline]
pub(super) fn may_have_attributes(function: &Bound<'_, PyFunction>) -> bool {
    let object = function.as_ptr().cast::<ffi::PyFunctionObject>();
    // SAFETY: it is a live function. The field is only compared, and is read atomically.
    let dict = unsafe { std::sync::atomic::AtomicPtr::from_ptr(&raw mut (*object).func_dict) };
    !dict.load(std::sync::atomic::Ordering::Relaxed).is_null()
}

/// An entry of the function's `__dict__`.
#[inline]
pub(super) fn attribute<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if !may_have_attributes(function) {
        return Ok(None);
    }
    match field!(function, func_dict, "__dict__") {
        Some(dict) => dict.cast_into::<PyDict>()?.get_item(name),
        None => Ok(None),
    }
}

/// The parameters that a function's code declares.
pub(super) struct Parameters<'py> {
    /// Positional, keyword-only, `*args`, `**kwargs`, then other variables.
    names: Bound<'py, PyTuple>,
    positional: usize,
    positional_only: usize,
    keyword_only: usize,
    flags: c_int,
}

impl<'py> Parameters<'py> {
    #[inline]
    pub fn of(function: &Bound<'py, PyFunction>) -> PyResult<Self> {
        let code = match field!(function, func_code, "__code__") {
            Some(code) => code,
            None => function.getattr("__code__")?,
        };
        let head = code.as_ptr().cast::<CodeHead>();
        // SAFETY: a function's code is a code object, which starts as `CodeHead` does. These fields never
        // change, the counts are not negative, and the names are a tuple.
        unsafe {
            Ok(Self {
                names: Bound::from_borrowed_ptr(function.py(), (*head).localsplusnames).cast_into_unchecked(),
                positional: (*head).argcount as usize,
                positional_only: (*head).posonlyargcount as usize,
                keyword_only: (*head).kwonlyargcount as usize,
                flags: (*head).flags,
            })
        }
    }

    #[inline]
    pub fn signature(&self) -> Signature<'_, Name<'py>> {
        // CPython refuses to make a code object with fewer names than parameters.
        let (positional, rest) = Name::slice(self.names.as_slice()).split_at(self.positional);
        let (keyword_only, rest) = rest.split_at(self.keyword_only);
        let mut rest = rest.iter();
        let mut next_if = |flag| if self.flags & flag == 0 { None } else { rest.next() };
        Signature {
            positional,
            positional_only: self.positional_only,
            keyword_only,
            varargs: next_if(ffi::CO_VARARGS),
            varkw: next_if(ffi::CO_VARKEYWORDS),
        }
    }
}
