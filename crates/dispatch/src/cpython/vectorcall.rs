//! Calls without an argument tuple. PyO3 gives a class only `tp_call`, which costs as much as the rest of a hit.
#![allow(unsafe_code, reason = "PyO3 has no vectorcall")]

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use livescope_runtime::Lock;
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple};
use pyo3::{PyClass, ffi};
use smallvec::SmallVec;

use super::Object;

/// The arguments of one call.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a, 'py> {
    pub positional: &'a [Object<'py>],
    /// The names of the keyword arguments, and as many values.
    pub names: &'a [Object<'py>],
    pub values: &'a [Object<'py>],
}

impl<'a, 'py> Arguments<'a, 'py> {
    /// Shows `body` the arguments of a call that came as a tuple and a dict.
    pub fn with<R>(
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        body: impl FnOnce(Arguments<'_, 'py>) -> R,
    ) -> R {
        let (names, values): (Vec<_>, Vec<_>) = kwargs.into_iter().flatten().unzip();
        body(Arguments { positional: args.as_slice(), names: &names, values: &values })
    }

    /// By name, since the order of keywords does not count in a key.
    pub fn sorted_keywords(self) -> PyResult<impl Iterator<Item = (&'a Object<'py>, &'a Object<'py>)>> {
        let mut keywords = SmallVec::<[_; 4]>::new();
        for (name, value) in self.names.iter().zip(self.values) {
            keywords.push((name.cast::<PyString>()?.to_string_lossy(), name, value));
        }
        keywords.sort_unstable_by(|first, second| first.0.cmp(&second.0));
        Ok(keywords.into_iter().map(|(_, name, value)| (name, value)))
    }
}

/// A class whose instances answer most calls without `__call__`.
pub(super) trait FastCall: PyClass<Frozen = True> + Sync {
    /// A field of the instance.
    fn slot(&self) -> &Slot<Self>;

    /// The result of the call, or `None` to leave it to `__call__`.
    ///
    /// PyO3 does not know that the thread is attached here, so it releases a `Py` late. A `Bound` is prompt.
    fn try_hit<'py>(&self, py: Python<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Option<Object<'py>>>;
}

/// The field in which CPython looks for the function to call.
#[repr(transparent)]
pub(super) struct Slot<Class>(ffi::vectorcallfunc, PhantomData<fn(Class)>);

impl<Class: FastCall> Slot<Class> {
    pub fn new() -> Self {
        Self(receive::<Class>, PhantomData)
    }
}

/// Tells the class where its instances keep their slot. Call it before handing out an instance.
pub(super) fn enable<Class: FastCall>(instance: &Bound<'_, Class>) {
    static CHANGING_A_CLASS: Lock<()> = Lock::new(());
    let class = instance.as_any().get_type_ptr();
    let offset = (&raw const *instance.get().slot()).addr().wrapping_sub(instance.as_ptr().addr());
    // SAFETY: the class is live. It is checked to be final and immutable, so every instance has the slot at this
    // offset and `__call__` cannot be replaced. The fields are written once, before any instance is called.
    CHANGING_A_CLASS.with(instance.py(), |()| unsafe {
        let has = |flag| ffi::PyType_HasFeature(class, flag) != 0;
        assert!(has(ffi::Py_TPFLAGS_IMMUTABLETYPE) && !has(ffi::Py_TPFLAGS_BASETYPE));
        assert!(offset < (*class).tp_basicsize as usize);
        if has(ffi::Py_TPFLAGS_HAVE_VECTORCALL) {
            return;
        }
        (*class).tp_vectorcall_offset = offset as isize;
        // A class here that has `__get__` binds as a function does, so CPython need not make the bound method.
        let as_method = (*class).tp_descr_get.map_or(0, |_| ffi::Py_TPFLAGS_METHOD_DESCRIPTOR);
        let flags = ffi::Py_TPFLAGS_HAVE_VECTORCALL | as_method;
        #[cfg(not(Py_GIL_DISABLED))]
        {
            (*class).tp_flags |= flags;
        }
        #[cfg(Py_GIL_DISABLED)]
        (*class).tp_flags.fetch_or(flags, std::sync::atomic::Ordering::Release);
    });
}

/// `callable(*args)`
#[inline]
pub(super) fn call<'py>(callable: &Object<'py>, args: &[Object<'py>]) -> PyResult<Object<'py>> {
    // SAFETY: a `Bound` is laid out as a pointer to a live object. The call gives a new reference or sets an error.
    unsafe {
        let result =
            ffi::PyObject_Vectorcall(callable.as_ptr(), args.as_ptr().cast(), args.len(), null_mut());
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// # Safety
/// Only CPython may call it, by the vectorcall protocol, with an instance of `Class` as the callable.
unsafe extern "C" fn receive<Class: FastCall>(
    callable: *mut ffi::PyObject,
    args: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: by the protocol, the thread is attached and the caller holds the callable, the names and
    // that many arguments. A `Bound` is laid out as a pointer, and these are only borrowed.
    let (py, callable, names, (positional, values)) = unsafe {
        let py = Python::assume_attached();
        let names = Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
        let count = ffi::PyVectorcall_NARGS(count) as usize;
        let all: &[Object<'_>] = match count + names.map_or(0, |names| names.len()) {
            0 => &[],
            length => std::slice::from_raw_parts(args.cast(), length),
        };
        (py, Borrowed::from_ptr(py, callable).cast_unchecked::<Class>(), names, all.split_at(count))
    };
    let arguments = Arguments { positional, names: names.as_ref().map_or(&[], |it| it.as_slice()), values };
    let result = catch_unwind(AssertUnwindSafe(|| match callable.get().try_hit(py, arguments)? {
        Some(result) => Ok(result),
        None => through_tp_call(callable.as_any(), arguments),
    }));
    match result.unwrap_or_else(|_| Err(PanicException::new_err("a call through livescope panicked"))) {
        Ok(result) => result.into_ptr(),
        Err(error) => {
            error.restore(py);
            null_mut()
        }
    }
}

/// Anything but a hit goes through PyO3, which releases references promptly.
#[cold]
fn through_tp_call<'py>(callable: &Object<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Object<'py>> {
    let py = callable.py();
    let args = PyTuple::new(py, arguments.positional)?;
    let kwargs = arguments.names.iter().zip(arguments.values).into_py_dict(py)?;
    // SAFETY: the class of a live object is live.
    let call = unsafe { (*callable.get_type_ptr()).tp_call }.expect("the class defines `__call__`");
    // SAFETY: the slot is the object's own. It gives a new reference or sets an error.
    unsafe { Bound::from_owned_ptr_or_err(py, call(callable.as_ptr(), args.as_ptr(), kwargs.as_ptr())) }
}
