//! Members of a class that have a `__get__` or a `__set__`.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::class;

#[inline]
fn getter(member: &Bound<'_, PyAny>) -> Option<ffi::descrgetfunc> {
    // SAFETY: the member is live, and so is its class.
    unsafe { (*member.get_type_ptr()).tp_descr_get }
}

/// Whether its class has a `__get__`, so that it may look different through an instance.
#[inline]
pub fn is_descriptor(member: &Bound<'_, PyAny>) -> bool {
    getter(member).is_some()
}

/// Whether its class has a `__set__` or a `__delete__`.
#[inline]
pub fn has_setter(member: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the member is live, and so is its class.
    unsafe { (*member.get_type_ptr()).tp_descr_set }.is_some()
}

/// Whether it takes priority over an instance's dictionary.
#[inline]
pub fn is_data_descriptor(member: &Bound<'_, PyAny>) -> bool {
    is_descriptor(member) && has_setter(member)
}

/// Whether it reads a field of the instance, as each name in `__slots__` does.
#[inline]
pub fn is_slot(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyMemberDescr_Type
}

/// Whether it is a property written in C.
#[inline]
pub fn is_native_getter(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyGetSetDescr_Type
}

/// Whether it is an ordinary method written in C, such as `list.append`.
#[inline]
pub fn is_native_method(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyMethodDescr_Type
}

/// Whether it is a special method written in C, such as `list.__len__`.
#[inline]
pub fn is_slot_wrapper(member: &Bound<'_, PyAny>) -> bool {
    member.get_type_ptr() == &raw mut ffi::PyWrapperDescr_Type
}

/// `property`
#[inline]
pub fn property_class(py: Python<'_>) -> Bound<'_, PyType> {
    // SAFETY: CPython's static types are never freed.
    unsafe { PyType::from_borrowed_type_ptr(py, &raw mut ffi::PyProperty_Type) }
}

/// `staticmethod`
#[inline]
pub fn static_method_class(py: Python<'_>) -> Bound<'_, PyType> {
    // SAFETY: CPython's static types are never freed.
    unsafe { PyType::from_borrowed_type_ptr(py, &raw mut ffi::PyStaticMethod_Type) }
}

/// `classmethod`
#[inline]
pub fn class_method_class(py: Python<'_>) -> Bound<'_, PyType> {
    // SAFETY: CPython's static types are never freed.
    unsafe { PyType::from_borrowed_type_ptr(py, &raw mut ffi::PyClassMethod_Type) }
}

/// `member.__get__(instance, owner)`, or the member itself if it is no descriptor. It may run user code.
#[inline]
pub fn get<'py>(
    member: &Bound<'py, PyAny>,
    instance: Option<&Bound<'py, PyAny>>,
    owner: &Bound<'py, PyType>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(get) = getter(member) else { return Ok(member.clone()) };
    let instance = instance.map_or(null_mut(), Bound::as_ptr);
    // SAFETY: this is the member's own slot. It checks the class of the instance, which may be null, and gives
    // a new reference or sets an error.
    unsafe { Bound::from_owned_ptr_or_err(member.py(), get(member.as_ptr(), instance, owner.as_ptr())) }
}

/// What a slot or a native getter gives for `instance`. `None` if it fails, as an empty slot does.
#[inline]
pub fn read<'py>(member: &Bound<'py, PyAny>, instance: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    is_descriptor(member).then(|| get(member, Some(instance), &class::of(instance)).ok())?
}

/// The C function behind a property of an immutable class, to be called with no look-up.
pub struct NativeGetter {
    class: Py<PyType>,
    function: ffi::getter,
    closure: *mut c_void,
}

// SAFETY: the pointer is only handed back to the function, by an attached thread.
unsafe impl Send for NativeGetter {}
// SAFETY: as above.
unsafe impl Sync for NativeGetter {}

impl NativeGetter {
    /// `None` unless the class is immutable and has a [native getter](is_native_getter) of that name.
    pub fn of(class: &Bound<'_, PyType>, name: &Bound<'_, PyString>) -> Option<Self> {
        let member =
            class::member(class, name).filter(|it| class::is_immutable(class) && is_native_getter(it))?;
        class::subclass_depth(class, &Native::of(&member)?.class)?;
        // SAFETY: it is a live `getset_descriptor`, whose definition lasts as long as its class.
        let definition = unsafe { &*(*member.as_ptr().cast::<ffi::PyGetSetDescrObject>()).d_getset };
        Some(Self { class: class.clone().unbind(), function: definition.get?, closure: definition.closure })
    }

    /// The class whose instances it reads.
    pub fn class(&self) -> &Py<PyType> {
        &self.class
    }

    /// `None` unless the object is of exactly that class.
    #[inline(always)]
    pub fn get<'py>(&self, object: &Bound<'py, PyAny>) -> Option<PyResult<Bound<'py, PyAny>>> {
        if object.get_type_ptr().cast() != self.class.as_ptr() {
            return None;
        }
        // SAFETY: the object is an instance of the getter's class. The call gives a new reference or sets an error.
        Some(unsafe {
            Bound::from_owned_ptr_or_err(object.py(), (self.function)(object.as_ptr(), self.closure))
        })
    }
}

/// Where a descriptor written in C comes from.
#[derive(Clone, Copy, Debug)]
pub struct Native<'a, 'py> {
    /// The class that defines it.
    pub class: Borrowed<'a, 'py, PyType>,
    /// Its name in that class.
    pub name: Borrowed<'a, 'py, PyString>,
    /// For a [slot wrapper](is_slot_wrapper), its C function, as [`class::slot`] gives it. Otherwise zero.
    pub function: usize,
}

impl<'a, 'py> Native<'a, 'py> {
    /// `None` unless it is a slot, a native getter, a native method or a slot wrapper.
    #[inline]
    pub fn of(member: &'a Bound<'py, PyAny>) -> Option<Self> {
        let (py, is_wrapper) = (member.py(), is_slot_wrapper(member));
        if !(is_wrapper || is_native_getter(member) || is_slot(member) || is_native_method(member)) {
            return None;
        }
        // SAFETY: each of these kinds starts as `PyDescrObject` does. It owns its class and its name, which
        // are never replaced, and only a slot wrapper is read further.
        unsafe {
            let common = member.as_ptr().cast::<ffi::PyDescrObject>();
            let wrapper = member.as_ptr().cast::<ffi::PyWrapperDescrObject>();
            Some(Self {
                class: Borrowed::from_ptr(py, (*common).d_type.cast()).cast_unchecked(),
                name: Borrowed::from_ptr(py, (*common).d_name).cast_unchecked(),
                function: if is_wrapper { (*wrapper).d_wrapped.addr() } else { 0 },
            })
        }
    }

    /// The name that the class has in C, such as `_thread._local`. It is empty if the class can be renamed.
    #[inline]
    pub fn class_name(&self) -> &'a [u8] {
        if !class::is_immutable(&self.class) {
            return b"";
        }
        // SAFETY: the class lives for `'a`, and its name is a C string that cannot be replaced.
        unsafe { CStr::from_ptr((*self.class.as_type_ptr()).tp_name) }.to_bytes()
    }
}
