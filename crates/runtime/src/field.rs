//! Where CPython keeps a pointer or a version inside an object, so that it can be read again with one instruction.

use std::ffi::{c_uint, c_ulong};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyType, PyWeakrefReference};

use crate::descriptor::{self, Native};
use crate::{Address, class, function};

/// A field of some object's C structure. It does not keep the object alive.
#[derive(Clone, Copy)]
pub struct Field<T>(*const T);

// SAFETY: it is only a number until `read`, whose caller vouches for it.
unsafe impl<T> Send for Field<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Field<T> {}

impl<T: Copy> Field<T> {
    /// The value that the field has now.
    ///
    /// # Safety
    /// The object must be alive, and the thread must hold the GIL.
    #[inline(always)]
    pub unsafe fn read(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.read() }
    }
}

macro_rules! field {
    ($object:expr, $structure:ident, $($name:ident).+) => {{
        let offset = std::mem::offset_of!(ffi::$structure, $($name).+);
        Field($object.as_ptr().wrapping_byte_add(offset).cast_const().cast())
    }};
}

/// `type(object)`
pub fn class_of(object: &Bound<'_, PyAny>) -> Field<Address> {
    field!(object, PyObject, ob_type)
}

/// What a weak reference refers to. It becomes `None` before that object is freed.
pub fn referent(reference: &Bound<'_, PyWeakrefReference>) -> Field<Address> {
    // `wr_object` comes right after the head of a `PyWeakReference`.
    Field(reference.as_ptr().wrapping_add(1).cast_const().cast())
}

/// The values of [`function::FIELD_NAMES`].
pub fn of_function(function: &Bound<'_, PyFunction>) -> [Field<Address>; 5] {
    [
        field!(function, PyFunctionObject, func_code),
        field!(function, PyFunctionObject, func_defaults),
        field!(function, PyFunctionObject, func_kwdefaults),
        field!(function, PyFunctionObject, func_annotations),
        field!(function, PyFunctionObject, func_name),
    ]
}

/// The contents of a cell, which lives as long as its function.
pub fn cell_contents(function: &Bound<'_, PyFunction>, index: usize) -> Option<Field<Address>> {
    Some(field!(function::closure(function)?.as_slice().get(index)?, PyCellObject, ob_ref))
}

/// The dictionary behind `vars(object)`. `None` if the class has no fixed field for it.
#[inline]
pub fn instance_dict(object: &Bound<'_, PyAny>) -> Option<Field<Address>> {
    /// `Py_TPFLAGS_MANAGED_DICT`, and `MANAGED_DICT_OFFSET` in `internal/pycore_object.h`.
    const MANAGED_DICT: c_ulong = 1 << 4;
    const MANAGED_DICT_OFFSET: isize =
        if cfg!(Py_GIL_DISABLED) { -1 } else { -3 } * size_of::<usize>() as isize;
    let class = object.get_type_ptr();
    // SAFETY: the class of a live object is live.
    let offset = unsafe {
        match (*class).tp_dictoffset {
            _ if ffi::PyType_HasFeature(class, MANAGED_DICT) != 0 => MANAGED_DICT_OFFSET,
            offset @ 1.. => offset,
            _ => return None,
        }
    };
    Some(Field(object.as_ptr().wrapping_byte_offset(offset).cast_const().cast()))
}

impl Field<Address> {
    pub(crate) fn as_ptr(self) -> *mut *mut ffi::PyObject {
        self.0.cast_mut().cast()
    }
}

/// What a descriptor gives for `object`, if it only reads a field: a slot, or a class's names and bases.
pub fn behind_descriptor(member: &Bound<'_, PyAny>, object: &Bound<'_, PyAny>) -> Option<Field<Address>> {
    /// `T_OBJECT` in `structmember.h`.
    const OBJECT_OR_NONE: i32 = 6;
    let native = Native::of(member)?;
    class::subclass_depth(&object.get_type(), &native.class)?;
    if descriptor::is_slot(member) {
        // SAFETY: it is a live `member_descriptor`, which owns the class that has its definition.
        let slot = unsafe {
            &*(*member.as_ptr().cast::<ffi::PyMemberDescrObject>()).d_member.cast::<ffi::PyMemberDef>()
        };
        let holds_object = matches!(slot.type_code, OBJECT_OR_NONE | ffi::Py_T_OBJECT_EX);
        return holds_object
            .then(|| Field(object.as_ptr().wrapping_byte_offset(slot.offset).cast_const().cast()));
    }
    let class = object.cast::<PyType>().ok().filter(|_| native.class.is(object.py().get_type::<PyType>()))?;
    // SAFETY: the class is live.
    let is_on_heap = unsafe { ffi::PyType_HasFeature(class.as_type_ptr(), ffi::Py_TPFLAGS_HEAPTYPE) } != 0;
    match native.name.to_str().ok()? {
        "__mro__" => Some(field!(class, PyTypeObject, tp_mro)),
        "__bases__" => Some(field!(class, PyTypeObject, tp_bases)),
        "__name__" if is_on_heap => Some(field!(class, PyHeapTypeObject, ht_name)),
        "__qualname__" if is_on_heap => Some(field!(class, PyHeapTypeObject, ht_qualname)),
        _ => None,
    }
}

/// What [`version::of_dict`](crate::version::of_dict) reads, if it gives anything.
pub fn dict_version(_dict: &Bound<'_, PyDict>) -> Option<Field<u64>> {
    #[cfg(not(any(Py_3_14, Py_GIL_DISABLED)))]
    #[allow(deprecated)]
    return crate::version::of_dict(_dict).map(|_| field!(_dict, PyDictObject, ma_version_tag));
    #[cfg(any(Py_3_14, Py_GIL_DISABLED))]
    None
}

/// What [`version::of_class`](crate::version::of_class) reads, if it gives anything. A change sets it to zero.
pub fn class_version(class: &Bound<'_, PyType>) -> Option<Field<c_uint>> {
    crate::version::of_class(class).map(|_| field!(class, PyTypeObject, tp_version_tag))
}
