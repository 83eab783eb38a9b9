//! What reading a member of a class may run.

use livescope_runtime::class::{self, own_member};
use livescope_runtime::descriptor::{self, Native};
use livescope_runtime::intern;
use livescope_runtime::module::loaded_class;
use livescope_runtime::object::generic_attribute;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyType};

use super::item::item;
use crate::Lookup;

/// What a member's `__get__` may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Getter {
    /// No code: there is no `__get__`, or it only fetches a value or binds a method.
    Inert,
    /// C code, which may ask other objects and so reach Python code.
    MayForward,
    /// Code that a user wrote.
    UserCode,
}

impl Getter {
    /// For `member.__get__(instance, ...)`.
    #[inline]
    pub fn of<'py>(member: &Bound<'py, PyAny>, instance: Option<&Bound<'py, PyAny>>) -> Self {
        if !descriptor::is_descriptor(member)
            || member.is_exact_instance_of::<PyFunction>()
            || descriptor::is_slot(member)
            || descriptor::is_native_method(member)
        {
            Self::Inert
        } else if descriptor::is_native_getter(member) {
            Native::of(member)
                .zip(instance)
                .map_or(Self::Inert, |(getter, instance)| Self::of_native(getter, instance))
        } else {
            Self::of_other(member, instance)
        }
    }

    fn of_native<'py>(getter: Native<'_, 'py>, instance: &Bound<'py, PyAny>) -> Self {
        let has_computed_doc = || {
            let doc = instance.cast::<PyType>().ok().and_then(|class| own_member(class, &getter.name));
            doc.is_some_and(|doc| Self::of(&doc, None) == Self::UserCode)
        };
        match getter.name.to_str().unwrap_or_default() {
            // These exist to evaluate a user's expression or attribute.
            "__annotations__" if cfg!(Py_3_14) => Self::UserCode,
            "__value__" | "__bound__" | "__constraints__" | "__default__" | "__isabstractmethod__" => {
                Self::UserCode
            }
            "__doc__" if has_computed_doc() => Self::UserCode,
            // These only fetch a value, but they raise audit events, and audit hooks must be allowed to run.
            _ => match getter.class_name() {
                b"function" | b"code" | b"frame" | b"generator" | b"coroutine" | b"async_generator" => {
                    Self::Inert
                }
                _ => Self::MayForward,
            },
        }
    }

    fn of_other<'py>(member: &Bound<'py, PyAny>, instance: Option<&Bound<'py, PyAny>>) -> Self {
        let get = class::member(&member.get_type(), intern!(member.py(), "__get__"));
        let Some(get) = get.as_ref().and_then(Native::of) else { return Self::UserCode };
        match get.class_name() {
            b"property" if instance.is_some() => Self::UserCode,
            // Before 3.13 it defers to the descriptor inside it.
            b"classmethod" if cfg!(not(Py_3_13)) && !holds_a_method(member) => Self::UserCode,
            b"property" | b"classmethod" | b"staticmethod" | b"wrapper_descriptor" => Self::Inert,
            name if name.ends_with(b"._tuplegetter") => Self::Inert,
            name if name.ends_with(b"ctypes.CField") || member.is_callable() => Self::MayForward,
            // A descriptor that is not callable is not a method. It may be a compiled `cached_property`.
            _ => Self::UserCode,
        }
    }
}

/// Whether the object inside a `classmethod` is no descriptor, or binds natively as a method does.
fn holds_a_method(class_method: &Bound<'_, PyAny>) -> bool {
    let py = class_method.py();
    let field = class::member(&descriptor::class_method_class(py), intern!(py, "__func__"));
    field.and_then(|field| descriptor::read(&field, class_method)).is_some_and(|inner| {
        let get = class::member(&inner.get_type(), intern!(py, "__get__"));
        get.is_none_or(|get| inner.is_callable() && descriptor::is_slot_wrapper(&get))
    })
}

/// The result of a standard descriptor that is written in Python but only fetches a stored value, without running
/// it.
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
            None => class::member(owner, intern!(py, "_member_map_"))
                .and_then(|members| item(&members, name).ok()?.found()),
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
    let is_plain = class::member(&member.get_type(), stored)
        .is_none_or(|it| Getter::of(&it, Some(member)) == Getter::Inert);
    generic_attribute(is_plain.then_some(member)?, stored).ok()?
}
