//! Whether reading a class member runs user code.

use livescope_runtime::intern;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use super::attribute::stored_attribute;
use super::class::{class_member, loaded_class, native_method, own_member, slot};
use crate::Lookup;

/// Whether the member wins over an instance's dictionary.
#[inline]
pub(super) fn is_data_descriptor(member: &Bound<'_, PyAny>) -> bool {
    slot!(member.get_type_ptr(), tp_descr_get) != 0 && slot!(member.get_type_ptr(), tp_descr_set) != 0
}

/// Whether `member.__get__(instance, ...)`, if there is one, is sure to run no user code.
#[inline]
pub(super) fn is_inert<'py>(member: &Bound<'py, PyAny>, instance: Option<&Bound<'py, PyAny>>) -> bool {
    let class = member.get_type_ptr();
    slot!(class, tp_descr_get) == 0
        || class == &raw mut ffi::PyFunction_Type
        || class == &raw mut ffi::PyMemberDescr_Type
        || class == &raw mut ffi::PyMethodDescr_Type
        || is_inert_descriptor(member, instance)
}

fn is_inert_descriptor<'py>(member: &Bound<'py, PyAny>, instance: Option<&Bound<'py, PyAny>>) -> bool {
    let py = member.py();
    if member.get_type_ptr() == &raw mut ffi::PyGetSetDescr_Type {
        return instance.is_none_or(|instance| !getset_calls_back(member, instance));
    }
    let get = class_member(&member.get_type(), intern!(py, "__get__"));
    let Some(get) = get.as_ref().and_then(native_method) else { return false };
    match get.owner {
        b"property" => instance.is_none(),
        // Before 3.13 it defers to the descriptor inside it.
        b"classmethod" if cfg!(not(Py_3_13)) => holds_a_method(member),
        b"classmethod" | b"staticmethod" => true,
        owner if owner.ends_with(b"._tuplegetter") || owner.ends_with(b"ctypes.CField") => true,
        // A callable binds as a method does. Any other may be a compiled `cached_property`.
        _ => member.is_callable(),
    }
}

/// Whether the object inside a `classmethod` is no descriptor, or binds natively as a method does.
fn holds_a_method(class_method: &Bound<'_, PyAny>) -> bool {
    let py = class_method.py();
    let field = intern!(py, "__func__");
    let is_slot = |it: Bound<'_, PyAny>| it.get_type_ptr() == &raw mut ffi::PyMemberDescr_Type;
    class_member(&class_method.get_type(), field).is_some_and(is_slot)
        && stored_attribute(class_method, field).is_some_and(|inner| {
            let get = class_member(&inner.get_type(), intern!(py, "__get__"));
            get.is_none_or(|get| inner.is_callable() && native_method(&get).is_some())
        })
}

/// The few of CPython's own getters that evaluate something lazily or ask another object.
fn getset_calls_back<'py>(getset: &Bound<'py, PyAny>, instance: &Bound<'py, PyAny>) -> bool {
    let py = getset.py();
    // SAFETY: it is a live descriptor, whose name is a string that never changes.
    let name = unsafe {
        Borrowed::from_ptr(py, (*getset.as_ptr().cast::<ffi::PyDescrObject>()).d_name)
            .cast_unchecked::<PyString>()
    };
    match name.to_str() {
        Ok("__annotations__") => cfg!(Py_3_14),
        Ok("__value__" | "__bound__" | "__constraints__" | "__default__" | "__isabstractmethod__") => true,
        Ok("__doc__") => instance
            .cast::<PyType>()
            .is_ok_and(|class| own_member(class, &name).is_some_and(|doc| !is_inert(&doc, None))),
        _ => false,
    }
}

/// What a descriptor that is not inert would give, for the standard ones that only fetch a stored value.
pub(super) fn without_running<'py>(
    member: Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    instance: Option<&Bound<'py, PyAny>>,
    owner: &Bound<'py, PyType>,
) -> Lookup<Bound<'py, PyAny>, PyErr> {
    let py = member.py();
    let is_a = |module, class| loaded_class(module, class).is_some_and(|class| member.get_type().is(class));
    let value = if is_a(intern!(py, "enum"), intern!(py, "property")) {
        match instance {
            Some(instance) => enum_field(&member, instance),
            None => class_member(owner, intern!(py, "_member_map_"))
                .and_then(|members| super::item(&members, name).ok()?.found()),
        }
    } else {
        (instance.is_none() && is_a(intern!(py, "functools"), intern!(py, "cached_property")))
            .then_some(member)
    };
    value.map_or(Lookup::RunsCode, Lookup::Found)
}

/// The `name` or `value` of an enum member, unless its class redefines them.
fn enum_field<'py>(property: &Bound<'py, PyAny>, member: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    let py = property.py();
    let base = loaded_class(intern!(py, "enum"), intern!(py, "Enum"))?;
    let fields =
        [(intern!(py, "value"), intern!(py, "_value_")), (intern!(py, "name"), intern!(py, "_name_"))];
    let (_, stored) =
        fields.iter().find(|(public, _)| own_member(&base, public).is_some_and(|it| it.is(property)))?;
    // A class that aliased `_value_` to `value` would send us round for ever.
    if class_member(&member.get_type(), stored).is_some_and(|it| !is_inert(&it, Some(member))) {
        return None;
    }
    stored_attribute(member, stored)
}
