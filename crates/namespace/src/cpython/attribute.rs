//! `getattr`, held back where it would run user code.
//!
//! Each of CPython's look-up routines is followed just far enough to see which descriptor it would call.
//! If that is inert, CPython's own routine gives the value.

use std::ffi::c_int;
use std::ptr::null_mut;

use livescope_runtime::{intern, is_method};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType, PyWeakrefProxy};

use super::class::{class_member, loaded_class, native_method, own_member, slot};
use super::descriptor::{is_data_descriptor, is_inert, without_running};
use super::{Answer, answer};
use crate::{Evaluate, Lookup};

// SAFETY: CPython exports this, as its `cpython/object.h` declares it.
unsafe extern "C" {
    fn _PyObject_GenericGetAttrWithDict(
        object: *mut ffi::PyObject,
        name: *mut ffi::PyObject,
        dict: *mut ffi::PyObject,
        suppress_attribute_error: c_int,
    ) -> *mut ffi::PyObject;
}

/// What `getattr(object, name)` gives, if `evaluate` allows the code that it would run.
#[inline]
pub fn attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> PyResult<Lookup<Bound<'py, PyAny>, PyErr>> {
    let routine = slot!(object.get_type_ptr(), tp_getattro);
    if evaluate == Evaluate::All {
        run(object, name)
    } else if routine == slot!(&raw const ffi::PyBaseObject_Type, tp_getattro) {
        of_instance(object, name)
    } else if routine == slot!(&raw const ffi::PyModule_Type, tp_getattro) {
        of_module(object, name, evaluate)
    } else if routine == slot!(&raw const ffi::PyType_Type, tp_getattro) {
        of_class(object, name)
    } else {
        of_other(object, name, evaluate)
    }
}

/// What `class.name` gives, if the class or a base holds it and no user code would run.
///
/// The metaclass is not asked, since an instance would not see its members.
pub fn instance_attribute_of_class<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    get(class_member(class, name)?, name, None, class).ok()?.found()
}

/// The object's `__name__`, if that is a string and costs no user code.
pub fn name_of<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyString>> {
    stored_attribute(object, intern!(object.py(), "__name__"))?.cast_into().ok()
}

pub(super) fn stored_attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    attribute(object, name, Evaluate::None).ok()?.found()
}

fn run<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Answer<'py> {
    answer(object.py(), object.getattr(name))
}

/// A `__getattr__` has the last word.
fn run_hook<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>, evaluate: Evaluate) -> Answer<'py> {
    if evaluate == Evaluate::None { Ok(Lookup::RunsCode) } else { run(object, name) }
}

/// `member.__get__(instance, owner)`, or the member if it is no descriptor.
fn get<'py>(
    member: Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    instance: Option<&Bound<'py, PyAny>>,
    owner: &Bound<'py, PyType>,
) -> Answer<'py> {
    // SAFETY: the member is live, and so is its class.
    let Some(getter) = (unsafe { (*member.get_type_ptr()).tp_descr_get }) else {
        return Ok(Lookup::Found(member));
    };
    if !is_inert(&member, instance) {
        return Ok(without_running(member, name, instance, owner));
    }
    let (py, instance) = (member.py(), instance.map_or(null_mut(), Bound::as_ptr));
    // SAFETY: this is the member's own slot. It takes a null instance, and gives a new reference or an error.
    answer(py, unsafe { Bound::from_owned_ptr_or_err(py, getter(member.as_ptr(), instance, owner.as_ptr())) })
}

/// `object.__getattribute__`: a data descriptor, the instance's dictionary, any other member.
#[inline]
fn of_instance<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Answer<'py> {
    let (py, class) = (object.py(), object.get_type());
    if let Some(member) = class_member(&class, name).filter(|member| !is_inert(member, Some(object))) {
        let own = if is_data_descriptor(&member) { None } else { in_dictionary(object, name) };
        return Ok(own.map_or_else(|| without_running(member, name, Some(object), &class), Lookup::Found));
    }
    // SAFETY: both are live. The call gives a new reference, or null with or without an error.
    let value = unsafe {
        Bound::from_owned_ptr_or_opt(
            py,
            _PyObject_GenericGetAttrWithDict(object.as_ptr(), name.as_ptr(), null_mut(), 1),
        )
    };
    match value {
        Some(value) => Ok(Lookup::Found(value)),
        None => PyErr::take(py).map_or(Ok(Lookup::Missing), |error| answer(py, Err(error))),
    }
}

fn in_dictionary<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the object is live, and the call gives a new reference or sets an error.
    let dict = unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut()))
    };
    dict.ok()?.cast::<PyDict>().ok()?.get_item(name).ok()?
}

/// `ModuleType.__getattribute__`: as for an instance, then the module's own `__getattr__`.
#[inline]
fn of_module<'py>(
    module: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> Answer<'py> {
    match of_instance(module, name)? {
        Lookup::Found(value) if is_lazy_import(&value) && evaluate != Evaluate::None => run(module, name),
        Lookup::Missing if in_dictionary(module, intern!(module.py(), "__getattr__")).is_some() => {
            run_hook(module, name, evaluate)
        }
        // After `lazy import a.b`, nothing in `a` stands for `b`.
        Lookup::Missing if cfg!(Py_3_15) && evaluate != Evaluate::None => run(module, name),
        lookup => Ok(lookup),
    }
}

/// Whether this is what `lazy import` binds until the name is first read.
#[inline]
pub fn is_lazy_import(value: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the value is live, and its class has a name.
    cfg!(Py_3_15) && unsafe { std::ffi::CStr::from_ptr((*value.get_type_ptr()).tp_name) } == c"lazy_import"
}

/// `type.__getattribute__`: a data descriptor of the metaclass, a member of the class, one of the metaclass.
fn of_class<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Answer<'py> {
    let Ok(class) = object.cast::<PyType>() else { return Ok(Lookup::RunsCode) };
    let metaclass = object.get_type();
    let of_metaclass = class_member(&metaclass, name);
    if !of_metaclass.as_ref().is_some_and(is_data_descriptor)
        && let Some(member) = class_member(class, name)
    {
        return get(member, name, None, class);
    }
    of_metaclass.map_or(Ok(Lookup::Missing), |member| get(member, name, Some(object), &metaclass))
}

/// `super.__getattribute__`: the classes that follow in the receiver's order, then the proxy itself.
fn of_super<'py>(proxy: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> Answer<'py> {
    let py = proxy.py();
    let field = |name| of_instance(proxy, name).ok()?.found();
    if name != "__class__"
        && let Some(after) = field(intern!(py, "__thisclass__"))
        && let Some(receiver) = field(intern!(py, "__self__"))
        && let Some(Ok(owner)) = field(intern!(py, "__self_class__")).map(Bound::cast_into::<PyType>)
    {
        let mut following = owner.mro().into_iter().skip_while(|class| !class.is(&after)).skip(1);
        if let Some(member) = following.find_map(|class| own_member(class.cast().ok()?, name)) {
            return get(member, name, (!receiver.is(&owner)).then_some(&receiver), &owner);
        }
    }
    of_instance(proxy, name)
}

/// Bound methods and weak proxies, which forward, and classes with hooks or a routine of their own.
fn of_other<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>, evaluate: Evaluate) -> Answer<'py> {
    let py = object.py();
    let mut object = object.clone();
    loop {
        if is_method(&object) {
            if class_member(&object.get_type(), name).is_some() {
                return of_instance(&object, name);
            }
            object = object.getattr(intern!(py, "__func__"))?;
        } else if let Ok(proxy) = object.cast::<PyWeakrefProxy>() {
            let Some(referent) = proxy.upgrade() else { return run(&object, name) };
            object = referent;
        } else {
            return through_hooks(&object, name, evaluate);
        }
    }
}

/// `__getattribute__`, then `__getattr__`.
fn through_hooks<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> Answer<'py> {
    let (py, class) = (object.py(), object.get_type());
    let getattribute = class_member(&class, intern!(py, "__getattribute__"));
    let Some(native) = getattribute.as_ref().and_then(native_method) else {
        let is_lazy_module = object.is_instance_of::<PyModule>()
            && loaded_class(intern!(py, "importlib.util"), intern!(py, "_LazyModule"))
                .is_some_and(|lazy| lazy.is(&class));
        return if is_lazy_module { run_hook(object, name, evaluate) } else { Ok(Lookup::RunsCode) };
    };
    let routine = native.function.addr();
    let lookup = if routine == slot!(&raw const ffi::PyBaseObject_Type, tp_getattro) {
        of_instance(object, name)?
    } else if routine == slot!(&raw const ffi::PyType_Type, tp_getattro) {
        of_class(object, name)?
    } else if routine == slot!(&raw const ffi::PySuper_Type, tp_getattro) {
        of_super(object, name)?
    } else if routine == slot!(&raw const ffi::PyModule_Type, tp_getattro) {
        match of_module(object, name, Evaluate::None)? {
            // The module's hook runs before that of its class, and `getattr` runs each once.
            Lookup::RunsCode | Lookup::Missing
                if members_are_inert(object, name) && evaluate != Evaluate::None =>
            {
                return run(object, name);
            }
            lookup => lookup,
        }
    } else {
        return of_foreign(object, name, evaluate, native.owner == b"_thread._local");
    };
    match lookup {
        Lookup::Missing if has_hook(&class) => run_hook(object, name, evaluate),
        lookup => Ok(lookup),
    }
}

fn has_hook(class: &Bound<'_, PyType>) -> bool {
    class_member(class, intern!(class.py(), "__getattr__")).is_some()
}

fn members_are_inert<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyString>) -> bool {
    let of_class = object.cast::<PyType>().ok().and_then(|class| class_member(class, name));
    class_member(&object.get_type(), name).is_none_or(|member| is_inert(&member, Some(object)))
        && of_class.is_none_or(|member| is_inert(&member, None))
}

/// An extension's own routine may ask any other object, so it counts as a `__getattr__`, except for the
/// names that the class itself holds.
fn of_foreign<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
    is_thread_local: bool,
) -> Answer<'py> {
    let (py, class) = (object.py(), object.get_type());
    if !members_are_inert(object, name) {
        return Ok(Lookup::RunsCode);
    }
    let is_plain = if is_thread_local {
        // The first read on each thread calls `__init__`.
        class_member(&class, intern!(py, "__init__")).is_some_and(|init| native_method(&init).is_some())
    } else {
        class_member(object.cast::<PyType>().unwrap_or(&class), name).is_some()
    };
    if is_plain && !has_hook(&class) { run(object, name) } else { run_hook(object, name, evaluate) }
}
