//! Hits without an argument tuple. PyO3 gives a class only `tp_call`, which costs as much as the rest of a hit.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::Cached;
use super::arguments::Call;

/// Tells the class where its instances keep their function. No instance may have been called yet.
pub(super) fn enable(cached: &Bound<'_, Cached>) {
    static ENABLED: std::sync::Once = std::sync::Once::new();
    let offset = (&raw const cached.get().vectorcall).addr() - cached.as_ptr().addr();
    // SAFETY: the class is final and immutable, so every instance has the field at this offset and
    // `__call__` cannot be replaced. The flag is set last, and before any instance is handed out.
    ENABLED.call_once(|| unsafe {
        let class = cached.as_any().get_type_ptr();
        (*class).tp_vectorcall_offset = offset as isize;
        #[cfg(not(Py_GIL_DISABLED))]
        {
            (*class).tp_flags |= ffi::Py_TPFLAGS_HAVE_VECTORCALL;
        }
        #[cfg(Py_GIL_DISABLED)]
        (*class).tp_flags.fetch_or(ffi::Py_TPFLAGS_HAVE_VECTORCALL, std::sync::atomic::Ordering::Release);
    });
}

/// # Safety
/// Only CPython may call it, by the vectorcall protocol, with a [`Cached`] as the callable.
pub(super) unsafe extern "C" fn call(
    callable: *mut ffi::PyObject,
    args: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: by the protocol, the thread is attached and the caller holds the callable, the names and
    // that many arguments. A `Bound` is laid out as a pointer, and these are only borrowed.
    let (py, cached, positional, names, values) = unsafe {
        let py = Python::assume_attached();
        let names = Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
        let count = ffi::PyVectorcall_NARGS(count) as usize;
        let all: &[Bound<'_, PyAny>] = match count + names.map_or(0, |names| names.len()) {
            0 => &[],
            length => std::slice::from_raw_parts(args.cast(), length),
        };
        (py, Borrowed::from_ptr(py, callable).cast_unchecked::<Cached>(), &all[..count], names, &all[count..])
    };
    let hit = || Call::new(positional, None).and_then(|call| cached.get().table.find(&call));
    let keywords = names.iter().flat_map(|names| names.as_slice()).zip(values);
    let found = if names.is_none() { hit() } else { Ok(None) };
    let result = found.and_then(|found| {
        found.map_or_else(|| through_tp_call(&cached, positional, keywords), |result| Ok(result.into_ptr()))
    });
    result.unwrap_or_else(|error| {
        error.restore(py);
        std::ptr::null_mut()
    })
}

/// Anything but a plain hit goes through PyO3, which releases references promptly and catches panics.
#[cold]
fn through_tp_call<'a, 'py: 'a>(
    cached: &Bound<'py, Cached>,
    positional: &[Bound<'py, PyAny>],
    keywords: impl Iterator<Item = (&'a Bound<'py, PyAny>, &'a Bound<'py, PyAny>)>,
) -> PyResult<*mut ffi::PyObject> {
    let py = cached.py();
    let (args, kwargs) = (PyTuple::new(py, positional)?, PyDict::new(py));
    for (name, value) in keywords {
        kwargs.set_item(name, value)?;
    }
    // SAFETY: the class defines `__call__`, so it has the slot, which gives a new reference or sets an error.
    unsafe {
        let call = (*cached.as_any().get_type_ptr()).tp_call.unwrap_unchecked();
        Ok(call(cached.as_ptr(), args.as_ptr(), kwargs.as_ptr()))
    }
}
