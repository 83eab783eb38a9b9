//! The ways of looking at an object. A walk and its guard look through the same code.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use livescope_namespace::cpython::class_member;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyDict, PyFunction, PyList, PyString, PyTuple, PyType};

use crate::cpython::bookkeeping::Bookkeeping;

/// Where an object is. It owns nothing, and is null for "no object".
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address(*mut ffi::PyObject);

// SAFETY: it is only a number until `bind`, whose caller vouches for it.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    pub const NONE: Self = Self(null_mut());

    #[inline]
    pub fn of<T>(object: &Bound<'_, T>) -> Self {
        Self(object.as_ptr())
    }

    #[inline]
    pub fn of_optional(object: Option<&Bound<'_, PyAny>>) -> Self {
        object.map_or(Self::NONE, Self::of)
    }

    #[inline]
    pub fn number(self) -> usize {
        self.0.addr()
    }

    /// # Safety
    /// The object must be alive for as long as the result is used.
    #[inline]
    pub(super) unsafe fn bind<'a, 'py>(self, py: Python<'py>) -> Borrowed<'a, 'py, PyAny> {
        // SAFETY: the caller's promise.
        unsafe { Borrowed::from_ptr(py, self.0) }
    }
}

/// One thing that an object holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Probe<Key> {
    Class,
    /// `dict[key]`
    Entry(Key),
    /// `sequence[index]`, in a list or a tuple.
    Index(isize),
    /// `vars(object)[name]`
    Own(Key),
    /// What a class or its bases hold under a name.
    Member(Key),
    /// What a descriptor written in C gives for the object.
    Field(Key),
    /// The contents of a function's cell.
    Cell(usize),
    /// `dict[key]`, unless that is an empty dictionary, which Python makes on first use.
    Filled(Key),
}

impl<Key> Probe<Key> {
    #[inline]
    pub fn map<Other>(self, convert: impl FnOnce(Key) -> Other) -> Probe<Other> {
        match self {
            Self::Class => Probe::Class,
            Self::Entry(key) => Probe::Entry(convert(key)),
            Self::Index(index) => Probe::Index(index),
            Self::Own(name) => Probe::Own(convert(name)),
            Self::Member(name) => Probe::Member(convert(name)),
            Self::Field(descriptor) => Probe::Field(convert(descriptor)),
            Self::Cell(index) => Probe::Cell(index),
            Self::Filled(key) => Probe::Filled(convert(key)),
        }
    }
}

impl<'py> Probe<Borrowed<'_, 'py, PyAny>> {
    /// `None` if nothing is there, or if the subject is not of the kind that the probe reads.
    #[inline]
    pub fn read(self, subject: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        let py = subject.py();
        match self {
            Self::Class => Some(subject.get_type().into_any()),
            Self::Entry(key) => subject.cast::<PyDict>().ok()?.get_item(key).ok()?,
            Self::Index(index) => {
                let place = |length: usize| {
                    usize::try_from(if index < 0 { index + length as isize } else { index }).ok()
                };
                match subject.cast::<PyList>() {
                    Ok(list) => list.get_item(place(list.len())?).ok(),
                    Err(_) => {
                        let items = subject.cast::<PyTuple>().ok()?.as_slice();
                        items.get(place(items.len())?).cloned()
                    }
                }
            }
            Self::Own(name) => instance_dict(subject)?.get_item(name).ok()?,
            Self::Member(name) => class_member(subject.cast().ok()?, &*name.cast::<PyString>().ok()?),
            // SAFETY: both are live. The slot is the descriptor's own: it checks the class of the subject,
            // and gives a new reference or sets an error.
            Self::Field(descriptor) => unsafe {
                let get = (*descriptor.get_type_ptr()).tp_descr_get?;
                let value = get(descriptor.as_ptr(), subject.as_ptr(), subject.get_type_ptr().cast());
                Bound::from_owned_ptr_or_err(py, value).ok()
            },
            // SAFETY: a live function owns its closure, which is null or a tuple of cells and is never
            // replaced. The last call gives a new reference, or null for an empty cell.
            Self::Cell(index) => unsafe {
                let function = subject.cast::<PyFunction>().ok()?.as_ptr().cast::<ffi::PyFunctionObject>();
                let cells =
                    Borrowed::from_ptr_or_opt(py, (*function).func_closure)?.cast_unchecked::<PyTuple>();
                Bound::from_owned_ptr_or_opt(py, ffi::PyCell_Get(cells.as_slice().get(index)?.as_ptr()))
            },
            Self::Filled(key) => {
                let value = subject.cast::<PyDict>().ok()?.get_item(key).ok()??;
                (!value.cast_exact::<PyDict>().is_ok_and(|dict| dict.is_empty())).then_some(value)
            }
        }
    }
}

/// Everything of one kind that an object holds. A mapping gives each key, then its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum View {
    List,
    Tuple,
    Dict,
    /// What the iterator of the built-in base class gives: a set, a deque, the keys of an `OrderedDict`.
    Iterated,
}

impl View {
    /// Shows each part to `accept`, which must not run Python code. False once it refuses one, or if the
    /// subject cannot be read this way.
    #[inline]
    pub fn all<'py>(
        self,
        subject: &Bound<'py, PyAny>,
        mut accept: impl FnMut(&Bound<'py, PyAny>) -> bool,
    ) -> bool {
        match self {
            Self::List => subject.cast::<PyList>().is_ok_and(|list| list.iter().all(|item| accept(&item))),
            Self::Tuple => subject.cast::<PyTuple>().is_ok_and(|tuple| tuple.as_slice().iter().all(accept)),
            Self::Dict => {
                subject.cast().is_ok_and(|dict| all_entries(dict, |key, value| accept(key) && accept(value)))
            }
            Self::Iterated => native_iterator(subject)
                .is_some_and(|mut items| items.all(|item| item.is_ok_and(|item| accept(&item)))),
        }
    }
}

/// The same for the dictionary of an instance, function, class or module, without some of its names.
#[inline]
pub(crate) fn all_attributes<'py>(
    subject: &Bound<'py, PyAny>,
    bookkeeping: Bookkeeping,
    ignored: &[Address],
    mut accept: impl FnMut(&Bound<'py, PyAny>) -> bool,
) -> bool {
    subject.cast().map_or_else(|_| instance_dict(subject), class_dict).is_none_or(|dict| {
        all_entries(&dict, |name, value| {
            bookkeeping.has(name) || ignored.contains(&Address::of(name)) || accept(name) && accept(value)
        })
    })
}

#[inline]
fn all_entries<'py>(
    dict: &Bound<'py, PyDict>,
    mut accept: impl FnMut(&Bound<'py, PyAny>, &Bound<'py, PyAny>) -> bool,
) -> bool {
    let py = dict.py();
    dict.is_empty()
        || with_critical_section(dict, || {
            let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
            // SAFETY: the dictionary is live and locked, and no Python code runs, so it keeps what it lends.
            unsafe {
                while ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) != 0 {
                    if !accept(&Borrowed::from_ptr(py, key), &Borrowed::from_ptr(py, value)) {
                        return false;
                    }
                }
            }
            true
        })
}

/// Iterates as the built-in base class does, whatever a subclass defines.
fn native_iterator<'py>(subject: &Bound<'py, PyAny>) -> Option<Bound<'py, pyo3::types::PyIterator>> {
    let base = crate::cpython::classes::native_base(&subject.get_type());
    // SAFETY: the subject is an instance of `base`, whose slot gives a new reference or sets an error.
    let iterator = unsafe {
        Bound::from_owned_ptr_or_err(subject.py(), (*base.as_type_ptr()).tp_iter?(subject.as_ptr()))
    };
    iterator.ok()?.cast_into().ok()
}

#[inline]
pub(super) fn has_dict(object: &Bound<'_, PyAny>) -> bool {
    const MANAGED_DICT: std::ffi::c_ulong = 1 << 4;
    let class = object.get_type_ptr();
    // SAFETY: the object is live, and so is its class.
    unsafe { (*class).tp_dictoffset != 0 || ffi::PyType_HasFeature(class, MANAGED_DICT) != 0 }
}

#[inline]
pub(crate) fn instance_dict<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyDict>> {
    has_dict(object).then_some(())?;
    // SAFETY: the object is live, and the call gives a new reference or sets an error.
    let dict = unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut()))
    };
    dict.ok()?.cast_into().ok()
}

pub(crate) fn class_dict<'py>(class: &Bound<'py, PyType>) -> Option<Bound<'py, PyDict>> {
    // SAFETY: the class is live, and owns its dictionary.
    #[cfg(not(Py_3_12))]
    let dict = unsafe { Bound::from_borrowed_ptr_or_opt(class.py(), (*class.as_type_ptr()).tp_dict) };
    // SAFETY: the class is live, and the call gives a new reference.
    #[cfg(Py_3_12)]
    let dict = unsafe { Bound::from_owned_ptr_or_opt(class.py(), ffi::PyType_GetDict(class.as_type_ptr())) };
    dict?.cast_into().ok()
}

/// The attributes of a function that can be replaced, in the order of [`function_fields`].
pub(crate) const FUNCTION_FIELDS: [&str; 5] =
    ["__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__name__"];

#[inline]
pub(super) fn function_fields(function: &Bound<'_, PyFunction>) -> [Address; 5] {
    let object = function.as_ptr().cast::<ffi::PyFunctionObject>();
    // SAFETY: it is a live function. The fields are read atomically, and only ever compared.
    unsafe {
        [
            &raw mut (*object).func_code,
            &raw mut (*object).func_defaults,
            &raw mut (*object).func_kwdefaults,
            &raw mut (*object).func_annotations,
            &raw mut (*object).func_name,
        ]
        .map(|field| Address(AtomicPtr::from_ptr(field).load(Ordering::Relaxed)))
    }
}
