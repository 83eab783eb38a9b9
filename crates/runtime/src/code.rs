//! The fields of a code object, read directly.

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCode, PyString, PyTuple};

use crate::{ArgName, intern};

/// The start of `PyCodeObject` in `cpython/code.h`, which PyO3 leaves opaque.
#[repr(C)]
struct CodeHead {
    base: ffi::PyVarObject,
    consts: *mut ffi::PyObject,
    names: *mut ffi::PyObject,
    exceptiontable: *mut ffi::PyObject,
    flags: c_int,
    #[cfg(not(Py_3_12))]
    warmup: c_int,
    argcount: c_int,
    posonlyargcount: c_int,
    kwonlyargcount: c_int,
    stacksize: c_int,
    firstlineno: c_int,
    other_counts: [c_int; 4],
    nfreevars: c_int,
    #[cfg(Py_3_12)]
    version: u32,
    localsplusnames: *mut ffi::PyObject,
    localspluskinds: *mut ffi::PyObject,
    filename: *mut ffi::PyObject,
    name: *mut ffi::PyObject,
    qualname: *mut ffi::PyObject,
    linetable: *mut ffi::PyObject,
}

/// A bit of [`Code::variable_kinds`]: a local variable or parameter.
pub const LOCAL: u8 = 0x20;
/// A bit of [`Code::variable_kinds`]: a variable that inner code shares.
pub const CELL: u8 = 0x40;
/// A bit of [`Code::variable_kinds`]: a variable of enclosing code.
pub const FREE: u8 = 0x80;

/// A code object. The fields that it returns by reference never change while the object lives.
#[derive(Clone, Debug)]
pub struct Code<'py>(Bound<'py, PyCode>);

/// A field that holds an object of the given type, and is never replaced.
macro_rules! lend {
    ($code:ident.$field:ident as $type:ty) => {
        // SAFETY: CPython checks the field's type when it makes the code object, which then owns it for good.
        unsafe { Borrowed::from_ptr($code.0.py(), (*$code.head()).$field).cast_unchecked::<$type>() }
    };
}

/// A number that never changes.
macro_rules! number {
    ($code:ident.$field:ident) => {
        // SAFETY: it is a live code object, which starts as `CodeHead` does.
        unsafe { (*$code.head()).$field }
    };
}

impl<'py> Code<'py> {
    /// It is a `TypeError` if `object` is not a code object.
    #[inline]
    pub fn cast(object: Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast_into()?))
    }

    /// The Python object.
    #[inline]
    pub fn object(&self) -> &Bound<'py, PyCode> {
        &self.0
    }

    /// The Python object, owned.
    #[inline]
    pub fn into_object(self) -> Bound<'py, PyCode> {
        self.0
    }

    /// `co_code`: the instructions as they were compiled, without what the interpreter has specialised.
    #[inline]
    pub fn bytecode(&self) -> PyResult<Bound<'py, PyBytes>> {
        Ok(self.0.getattr(intern!(self.0.py(), "co_code"))?.cast_into()?)
    }

    /// `co_consts`
    #[inline]
    pub fn constants(&self) -> &[Bound<'py, PyAny>] {
        self.items(lend!(self.consts as PyTuple))
    }

    /// The code objects directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = Self> {
        self.constants().iter().filter_map(|constant| Some(Self(constant.cast().ok()?.clone())))
    }

    /// `co_names`: globals, attributes and modules.
    #[inline]
    pub fn names(&self) -> &[Bound<'py, PyAny>] {
        self.items(lend!(self.names as PyTuple))
    }

    /// Every variable, as instructions number them: parameters, other locals, other cells, free variables.
    #[inline]
    pub fn variables(&self) -> &[Bound<'py, PyAny>] {
        self.items(lend!(self.localsplusnames as PyTuple))
    }

    /// For each of [`variables`](Self::variables), the bits [`LOCAL`], [`CELL`] and [`FREE`], among others.
    #[inline]
    pub fn variable_kinds(&self) -> &[u8] {
        lend!(self.localspluskinds as PyBytes).extract().unwrap_or_default()
    }

    /// `co_freevars`, in the order of the closure's cells.
    #[inline]
    pub fn free_variables(&self) -> &[Bound<'py, PyAny>] {
        let (all, count) = (self.variables(), number!(self.nfreevars));
        &all[all.len().saturating_sub(count as usize)..]
    }

    /// `co_exceptiontable`
    #[inline]
    pub fn exception_table(&self) -> &[u8] {
        lend!(self.exceptiontable as PyBytes).extract().unwrap_or_default()
    }

    /// `co_linetable`
    #[inline]
    pub fn line_table(&self) -> &[u8] {
        lend!(self.linetable as PyBytes).extract().unwrap_or_default()
    }

    /// `co_flags`, whose bits are the `CO_` constants of `pyo3::ffi`.
    #[inline]
    pub fn flags(&self) -> c_int {
        number!(self.flags)
    }

    /// `co_firstlineno`, or zero if that is negative.
    #[inline]
    pub fn first_line(&self) -> u32 {
        number!(self.firstlineno).try_into().unwrap_or(0)
    }

    /// `co_name`
    #[inline]
    pub fn name(&self) -> Borrowed<'_, 'py, PyString> {
        lend!(self.name as PyString)
    }

    /// `co_qualname`
    #[inline]
    pub fn qualified_name(&self) -> Borrowed<'_, 'py, PyString> {
        lend!(self.qualname as PyString)
    }

    /// `co_filename`. The import system may replace it, so it is returned as a new reference.
    pub fn file_name(&self) -> PyResult<Bound<'py, PyString>> {
        Ok(self.0.getattr(intern!(self.0.py(), "co_filename"))?.cast_into()?)
    }

    /// The parameters that the code declares.
    #[inline]
    pub fn parameters(&self) -> Parameters<'_, 'py> {
        let variables = ArgName::slice(self.variables());
        // CPython refuses to make a code object with fewer variables than parameters.
        let (positional, rest) = variables.split_at(number!(self.argcount) as usize);
        let (keyword_only, rest) = rest.split_at(number!(self.kwonlyargcount) as usize);
        let mut rest = rest.iter();
        let mut next_if = |flag| if self.flags() & flag == 0 { None } else { rest.next() };
        let (varargs, varkw) = (next_if(ffi::CO_VARARGS), next_if(ffi::CO_VARKEYWORDS));
        Parameters {
            all: &variables[..variables.len() - rest.len()],
            positional,
            positional_only: number!(self.posonlyargcount) as usize,
            keyword_only,
            varargs,
            varkw,
        }
    }

    #[inline]
    fn head(&self) -> *const CodeHead {
        self.0.as_ptr().cast()
    }

    #[inline]
    fn items<'a>(&'a self, tuple: Borrowed<'a, 'py, PyTuple>) -> &'a [Bound<'py, PyAny>] {
        // SAFETY: the items lie in the tuple, which lives for `'a` and never changes.
        unsafe { &*std::ptr::from_ref(tuple.as_slice()) }
    }
}

/// The parameters of a code object, named as the compiler stored them.
#[derive(Clone, Copy, Debug)]
pub struct Parameters<'a, 'py> {
    /// Positional, keyword-only, `*args`, `**kwargs`.
    pub all: &'a [ArgName<'py>],
    /// Those that can be given by position.
    pub positional: &'a [ArgName<'py>],
    /// How many of those come before a `/`.
    pub positional_only: usize,
    /// Those after a `*`.
    pub keyword_only: &'a [ArgName<'py>],
    /// `*args`
    pub varargs: Option<&'a ArgName<'py>>,
    /// `**kwargs`
    pub varkw: Option<&'a ArgName<'py>>,
}

impl<'a, 'py> Parameters<'a, 'py> {
    /// The parameter that a user means by `name`. In `class K`, both `__x` and `_K__x` mean `_K__x`.
    pub fn find(&self, name: &str) -> Option<&'a ArgName<'py>> {
        let is_private = name.starts_with("__") && !name.ends_with("__");
        let with_text = || self.all.iter().map(|parameter| (parameter, parameter.to_string()));
        let class_prefix = |stored: &str| stored.strip_suffix(name)?.strip_prefix('_').map(str::len);
        let exact = with_text().find(|(_, stored)| stored == name);
        // `_K__a__x` also ends in `__x`, so the shortest class name wins.
        let private = || {
            with_text()
                .filter(|(_, stored)| is_private && class_prefix(stored).is_some_and(|length| length > 0))
                .min_by_key(|(_, stored)| stored.len())
        };
        exact.or_else(private).map(|(parameter, _)| parameter)
    }
}
