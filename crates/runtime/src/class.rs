//! What a class holds and how its instances behave. No user code runs, whatever the metaclass defines.

use std::ffi::c_ulong;
use std::ptr::null_mut;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use crate::{Once, descriptor, exports, intern};

/// The class of `object`, after `PyType_Ready`.
///
/// An extension may delay `PyType_Ready` until the first attribute access. Until then the class has no dictionary,
/// no `__mro__` and no inherited slots. Every function of this module handles that.
#[inline]
pub fn of<'py>(object: &Bound<'py, PyAny>) -> Bound<'py, PyType> {
    let class = object.get_type();
    ready(&class);
    class
}

#[inline]
fn ready(class: &Bound<'_, PyType>) -> *mut ffi::PyTypeObject {
    #[cold]
    fn make_ready(class: &Bound<'_, PyType>) {
        if !has_flag_now(class, ffi::Py_TPFLAGS_READYING)
            // SAFETY: the class is live, and is not being made ready further up the stack.
            && unsafe { ffi::PyType_Ready(class.as_type_ptr()) } < 0
        {
            drop(PyErr::take(class.py()));
        }
    }
    if !has_flag_now(class, ffi::Py_TPFLAGS_READY) {
        make_ready(class);
    }
    class.as_type_ptr()
}

#[inline]
fn has_flag_now(class: &Bound<'_, PyType>, flag: c_ulong) -> bool {
    // SAFETY: the class is live, and the call cannot fail.
    unsafe { ffi::PyType_HasFeature(class.as_type_ptr(), flag) != 0 }
}

#[inline]
fn has_flag(class: &Bound<'_, PyType>, flag: c_ulong) -> bool {
    ready(class);
    has_flag_now(class, flag)
}

/// A copy of one field of the class's C structure.
macro_rules! field {
    ($class:expr, $field:ident) => {{
        let class = ready($class);
        // SAFETY: the class is live.
        unsafe { (*class).$field }
    }};
}

/// A C function that a class has for some operation on its instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// `tp_getattro`
    GetAttribute,
    /// `tp_setattro`
    SetAttribute,
    /// `tp_richcompare`
    Compare,
    /// `tp_hash`
    Hash,
}

/// The address of that function, for comparing with another class's. It is zero if there is none.
#[inline]
pub fn slot(class: &Bound<'_, PyType>, slot: Slot) -> usize {
    match slot {
        Slot::GetAttribute => field!(class, tp_getattro).map_or(0, |function| function as usize),
        Slot::SetAttribute => field!(class, tp_setattro).map_or(0, |function| function as usize),
        Slot::Compare => field!(class, tp_richcompare).map_or(0, |function| function as usize),
        Slot::Hash => field!(class, tp_hash).map_or(0, |function| function as usize),
    }
}

/// What the class or a base holds under `name`, unbound.
#[inline]
pub fn member<'py>(class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    let (py, class) = (class.py(), ready(class));
    // SAFETY: both are live. The call sets no error, and gives null or a borrowed reference.
    #[cfg(not(Py_3_13))]
    return unsafe { Bound::from_borrowed_ptr_or_opt(py, exports::_PyType_Lookup(class, name.as_ptr())) };
    // SAFETY: both are live. The call sets no error, and gives null or a new reference.
    #[cfg(Py_3_13)]
    return unsafe { Bound::from_owned_ptr_or_opt(py, exports::_PyType_LookupRef(class, name.as_ptr())) };
}

/// The entry `name` of the class's own `__dict__`. Bases are not searched.
pub fn own_member<'py>(class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    own_members(class)?.get_item(name).ok()?
}

/// The dictionary behind `vars(class)`. Do not write to it: CPython's caches would not notice.
#[inline]
pub fn own_members<'py>(class: &Bound<'py, PyType>) -> Option<Bound<'py, PyDict>> {
    let (py, class) = (class.py(), ready(class));
    // SAFETY: the class is live, and owns its dictionary if it has one.
    #[cfg(not(Py_3_12))]
    let members = unsafe { Bound::from_borrowed_ptr_or_opt(py, (*class).tp_dict) };
    // SAFETY: the class is live, and the call gives null or a new reference.
    #[cfg(Py_3_12)]
    let members = unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyType_GetDict(class)) };
    members?.cast_into().ok()
}

/// What `type`'s own getter of that name gives for the class.
fn type_field<'py>(class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    ready(class);
    descriptor::read(&member(&class.py().get_type::<PyType>(), name)?, class)
}

fn type_text<'py>(class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> String {
    let text = type_field(class, name).and_then(|text| text.cast_into::<PyString>().ok());
    text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
}

/// `__mro__`. It is empty while a metaclass is still working it out.
pub fn mro<'py>(class: &Bound<'py, PyType>) -> Bound<'py, PyTuple> {
    let order = type_field(class, intern!(class.py(), "__mro__")).and_then(|order| order.cast_into().ok());
    order.unwrap_or_else(|| PyTuple::empty(class.py()))
}

/// The index of `base` in the `__mro__` of `class`, if it is there.
#[inline]
pub fn subclass_depth(class: &Bound<'_, PyType>, base: &Bound<'_, PyType>) -> Option<usize> {
    // SAFETY: both are live, and the call cannot fail.
    (unsafe { ffi::PyType_IsSubtype(class.as_type_ptr(), base.as_type_ptr()) } != 0).then_some(())?;
    mro(class).as_slice().iter().position(|other| other.is(base))
}

/// `__bases__`
pub fn bases<'py>(class: &Bound<'py, PyType>) -> Bound<'py, PyTuple> {
    let bases = type_field(class, intern!(class.py(), "__bases__")).and_then(|bases| bases.cast_into().ok());
    bases.unwrap_or_else(|| PyTuple::empty(class.py()))
}

/// `__name__`, as CPython's own messages give it.
pub fn name(class: &Bound<'_, PyType>) -> String {
    type_text(class, intern!(class.py(), "__name__"))
}

/// `__qualname__`
pub fn qualname(class: &Bound<'_, PyType>) -> String {
    type_text(class, intern!(class.py(), "__qualname__"))
}

/// `__module__`, or nothing if that is not a string.
pub fn module_name(class: &Bound<'_, PyType>) -> String {
    type_text(class, intern!(class.py(), "__module__"))
}

/// Whether no attribute of the class can be set.
#[inline]
pub fn is_immutable(class: &Bound<'_, PyType>) -> bool {
    has_flag(class, ffi::Py_TPFLAGS_IMMUTABLETYPE)
}

/// Whether it has abstract methods.
pub fn is_abstract(class: &Bound<'_, PyType>) -> bool {
    has_flag(class, ffi::Py_TPFLAGS_IS_ABSTRACT)
}

/// Whether its `__hash__` is `None`.
pub fn is_unhashable(class: &Bound<'_, PyType>) -> bool {
    // On Windows the address of `PyObject_HashNotImplemented` would be that of a stub in this library.
    slot(class, Slot::Hash) == slot(&class.py().get_type::<PyDict>(), Slot::Hash)
}

/// Whether its instances have a `__dict__`.
#[inline]
pub fn has_instance_dict(class: &Bound<'_, PyType>) -> bool {
    const MANAGED_DICT: c_ulong = 1 << 4;
    field!(class, tp_dictoffset) != 0 || has_flag_now(class, MANAGED_DICT)
}

/// Whether its instances can be weakly referenced.
#[inline]
pub fn has_weak_references(class: &Bound<'_, PyType>) -> bool {
    field!(class, tp_weaklistoffset) != 0
}

/// Whether its instances have the buffer protocol.
pub fn exports_buffer(class: &Bound<'_, PyType>) -> bool {
    let table = field!(class, tp_as_buffer);
    // SAFETY: the table of a live class is null or valid.
    !table.is_null() && unsafe { (*table).bf_getbuffer }.is_some()
}

/// `__basicsize__`
pub fn basic_size(class: &Bound<'_, PyType>) -> isize {
    field!(class, tp_basicsize)
}

/// Whether a `class` statement, or a call to `type`, made it. All of those share one traversal routine.
#[inline]
pub fn is_written_in_python(class: &Bound<'_, PyType>) -> bool {
    static SHARED_ROUTINE: Once<usize> = Once::new();
    let py = class.py();
    let routine =
        |class: &Bound<'_, PyType>| field!(class, tp_traverse).map_or(0, |routine| routine as usize);
    let of_sample = || Ok(routine(py.get_type::<PyType>().call1(("Sample", (), PyDict::new(py)))?.cast()?));
    SHARED_ROUTINE.get_or_try_init(py, of_sample).is_ok_and(|&shared| shared == routine(class))
}

/// The nearest base written in C, which decides what an instance holds besides its dictionary and slots.
#[inline]
pub fn native_base<'py>(class: &Bound<'py, PyType>) -> Bound<'py, PyType> {
    let mut class = class.clone();
    while is_written_in_python(&class) {
        let base = field!(&class, tp_base);
        // SAFETY: such a class always has a base, which it owns.
        class = unsafe { PyType::from_borrowed_type_ptr(class.py(), base) };
    }
    class
}

/// The name and a descriptor of each of the class's own `__slots__`.
///
/// They come from the class's layout, so a slot is found even if its member has been replaced or deleted.
pub fn declared_slots<'py>(
    class: &Bound<'py, PyType>,
) -> PyResult<Vec<(Bound<'py, PyString>, Bound<'py, PyAny>)>> {
    let (py, mut slots) = (class.py(), Vec::new());
    let mut member = if is_written_in_python(class) { field!(class, tp_members) } else { null_mut() };
    // SAFETY: the members of a live class are null, or an array that ends with one that has no name. A new
    // descriptor owns the class, and with it the array.
    unsafe {
        while !member.is_null() && !(*member).name.is_null() {
            let name = PyString::intern(py, &std::ffi::CStr::from_ptr((*member).name).to_string_lossy());
            // The class's own descriptor is preferred: a guard that kept a new one would keep the class alive.
            let own = own_member(class, &name).filter(|own| {
                descriptor::is_slot(own)
                    && (*own.as_ptr().cast::<ffi::PyMemberDescrObject>()).d_member.cast() == member
            });
            let new =
                || Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMember(class.as_type_ptr(), member));
            slots.push((name, own.map_or_else(new, Ok)?));
            member = member.add(1);
        }
    }
    Ok(slots)
}

/// An instance, made by the `__new__` of the [native base](native_base). No `__init__` runs.
#[inline]
pub fn new_instance<'py>(
    class: &Bound<'py, PyType>,
    args: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(new) = field!(&native_base(class), tp_new) else {
        return Err(PyTypeError::new_err(format!("cannot create '{}' instances", name(class))));
    };
    // SAFETY: this is what `base.__new__(class, *args)` calls. It gives a new reference or sets an error.
    unsafe { Bound::from_owned_ptr_or_err(class.py(), new(class.as_type_ptr(), args.as_ptr(), null_mut())) }
}

/// The [native base](native_base)'s `__iter__`, whatever a subclass defines.
pub fn native_iterator<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, pyo3::types::PyIterator>> {
    let iterate = field!(&native_base(&object.get_type()), tp_iter)?;
    // SAFETY: the object is an instance of that base, whose slot gives a new reference or sets an error.
    unsafe { Bound::from_owned_ptr_or_err(object.py(), iterate(object.as_ptr())) }.ok()?.cast_into().ok()
}

/// What `copyreg.pickle` has registered for the class.
pub fn reducer<'py>(class: &Bound<'py, PyType>) -> Option<Bound<'py, PyAny>> {
    let py = class.py();
    let copyreg = crate::object::instance_dict(&crate::module::loaded(py, crate::intern!(py, "copyreg"))?)?;
    copyreg
        .get_item(crate::intern!(py, "dispatch_table"))
        .ok()??
        .cast::<PyDict>()
        .ok()?
        .get_item(class)
        .ok()?
}
