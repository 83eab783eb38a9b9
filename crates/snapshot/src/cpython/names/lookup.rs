//! One step along a name: a variable, an attribute or an item. The reader records all that decided it.

use std::rc::Rc;

use livescope_guard::Probe;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::{Location, has_hook, locate, stored, stored_text, text};
use livescope_rules::{InstanceKind, outputs};
use livescope_runtime::class::{self, is_written_in_python};
use livescope_runtime::descriptor::{self, is_descriptor, is_native_getter, is_slot};
use livescope_runtime::object::instance_dict;
use livescope_runtime::unless_raised;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyInt, PyList, PyString, PyTuple, PyType};

use super::{Scope, lazy};
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{Sink, Task};
use crate::cpython::values::watch_accessor;
use crate::cpython::{Object, scalar};

/// What a step gives.
#[derive(Clone)]
pub(super) enum Found<'py> {
    Value(Object<'py>),
    /// A value from which no further step is taken.
    Whole(Object<'py>),
    /// Something that is keyed only as these words.
    Note(Rc<str>),
    /// Code would run that is given the whole of the base.
    NeedsWholeBase,
}

impl<'py> Found<'py> {
    pub fn of(value: Option<Object<'py>>) -> Self {
        value.map_or_else(|| Self::Note("absent".into()), Self::Value)
    }

    /// What keys it.
    pub fn task(&self) -> Option<Task<'py>> {
        match self {
            Self::Value(value) | Self::Whole(value) => Some(Task::Value(value.clone())),
            Self::Note(words) => Some(Task::Note(words.clone())),
            Self::NeedsWholeBase => None,
        }
    }
}

pub(super) fn variable<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    name: &Bound<'py, PyString>,
    scope: &Scope<'py>,
    may_be_free: bool,
) -> PyResult<(Found<'py>, DependencyKind)> {
    if let Some((function, index)) = scope.cell(name).filter(|_| may_be_free) {
        return Ok((Found::of(reader.one(function, Probe::Cell(index))), DependencyKind::Closure));
    }
    if !scope.globals.is_exact_instance_of::<PyDict>() || !scope.builtins.is_exact_instance_of::<PyDict>() {
        sink.cannot_see(Opaque::new("globals or builtins that are not a plain dict"));
    }
    if let Some(value) = reader.global(&scope.globals, name) {
        return Ok((Found::of(lazy::load_if_lazy(reader, value)?), DependencyKind::Global));
    }
    let builtin = scope.builtins.cast().ok().and_then(|builtins| reader.global(builtins, name));
    let kind = if builtin.is_some() { DependencyKind::Builtin } else { DependencyKind::Global };
    Ok((Found::of(builtin), kind))
}

/// As `attribute`. For a describer, the guard follows a property or method instead of watching all of `base`.
pub(super) fn attribute_in_scope<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    base: &Object<'py>,
    name: &Bound<'py, PyString>,
    scope: &Scope<'py>,
) -> PyResult<Found<'py>> {
    Ok(match attribute(reader, sink, base, name)? {
        Found::NeedsWholeBase if scope.is_describer && watch_accessor(reader, sink, base, name) => {
            Found::Note("watched".into())
        }
        found => found,
    })
}

pub(super) fn attribute<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    base: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> PyResult<Found<'py>> {
    if scalar::is_scalar(base) {
        return Ok(Found::NeedsWholeBase);
    }
    if !base.is_instance_of::<PyModule>() {
        return stored_attribute(reader, base, name);
    }
    if name.to_str().is_ok_and(|name| outputs::names_standard_output(base, name)) {
        return Ok(Found::Note("standard output".into()));
    }
    let library =
        instance_dict(base).and_then(|globals| Some((reader.libraries.of_namespace(&globals)?, globals)));
    let Some((release, globals)) = library else {
        lazy::load_module(reader, sink, base)?;
        lazy::load_submodules(reader, sink, base, Some(name))?;
        return stored_attribute(reader, base, name);
    };
    // A library's module is not entered, so what it loads or computes on demand has to be asked for.
    let is_stored = base.is_exact_instance_of::<PyModule>() && globals.contains(name)?;
    let asked = if is_stored { None } else { reader.importing(|| base.getattr(name))? };
    Ok(match (stored_attribute(reader, base, name)?, asked) {
        (Found::Value(value), _) if is_exported_method(reader, &value, name) => {
            Found::Note(format!("{} of {release}", name.to_string_lossy()).into())
        }
        (Found::Value(value), _) => Found::Value(value),
        (_, Some(value)) if value.is_callable() || value.is_instance_of::<PyModule>() => Found::Value(value),
        (_, Some(_)) => Found::Whole(recheck::computed(reader, base, Source::Path(name.to_str()?.into()))?),
        (_, None) => Found::of(None),
    })
}

/// `secrets.choice` is a method of an object that another module's class made.
fn is_exported_method<'py>(
    reader: &mut Reader<'_, 'py>,
    value: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> bool {
    livescope_runtime::is_method(value)
        && stored_text(value, "__name__") == text(name)
        && stored(value, "__self__")
            .is_some_and(|receiver| reader.libraries.of_class(&receiver.get_type()).is_some())
        && !reader.libraries.wraps_user_code(value)
        && reader.libraries.export(value, None).is_none()
}

fn stored_attribute<'py>(
    reader: &mut Reader<'_, 'py>,
    base: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> PyResult<Found<'py>> {
    Ok(match locate(base, name, &mut **reader) {
        Location::DataDescriptor(descriptor) => through_descriptor(reader, base, name, &descriptor),
        Location::Own(value) => Found::of(lazy::load_if_lazy(reader, value)?),
        // A function is no method until an instance binds it.
        Location::OwnMember(member) if member.is_instance_of::<PyFunction>() => Found::Value(member),
        Location::OwnMember(member) | Location::Member(member) => unbound(reader, member),
        Location::Absent if !has_hook(base, &mut **reader) => Found::of(None),
        Location::Absent | Location::Unknown => Found::NeedsWholeBase,
    })
}

/// What a data descriptor gives, if it only fetches something stored.
fn through_descriptor<'py>(
    reader: &mut Reader<'_, 'py>,
    base: &Object<'py>,
    name: &Bound<'py, PyString>,
    descriptor: &Object<'py>,
) -> Found<'py> {
    // These are left out when a function or class is keyed whole.
    let is_title = is_native_getter(descriptor)
        && (base.is_instance_of::<PyFunction>() || base.is_instance_of::<PyType>())
        && ["__name__", "__qualname__", "__module__", "__doc__"].iter().any(|title| name == *title);
    let class = descriptor.get_type();
    if !(is_title
        || is_slot(descriptor)
        || !is_written_in_python(&class) && class::qualname(&class) == "_tuplegetter")
    {
        return Found::NeedsWholeBase;
    }
    let read = || Probe::Field(descriptor.as_borrowed()).read(base);
    match (read(), read()) {
        (Some(first), Some(second)) if !first.is(&second) => Found::NeedsWholeBase,
        // An empty slot falls back on `__getattr__`.
        (None, _) => Found::NeedsWholeBase,
        _ => Found::of(reader.one(base, Probe::Field(descriptor))),
    }
}

/// A member of a class, unless reading it would bind it or run code.
fn unbound<'py>(reader: &mut Reader<'_, 'py>, member: Object<'py>) -> Found<'py> {
    reader.descriptor_methods(&member);
    if member.get_type().is(descriptor::static_method_class(reader.py)) {
        return Found::of(reader.field(&member, "__func__"));
    }
    if is_descriptor(&member) { Found::NeedsWholeBase } else { Found::Value(member) }
}

pub(super) fn item<'py>(
    reader: &mut Reader<'_, 'py>,
    base: &Object<'py>,
    key: &Object<'py>,
) -> PyResult<Found<'py>> {
    reader.one(base, Probe::Class);
    if base.is_exact_instance_of::<PyDict>() && is_plain_key(key) {
        return Ok(Found::of(reader.one(base, Probe::Entry(key))));
    }
    if (base.is_exact_instance_of::<PyList>() || base.is_exact_instance_of::<PyTuple>())
        && key.is_exact_instance_of::<PyInt>()
        && let Ok(index) = key.extract()
    {
        return Ok(Found::of(reader.one(base, Probe::Index(index))));
    }
    if reader.layout(&base.get_type()).kind == InstanceKind::Environment
        && scalar::is_scalar(key)
        && let Some(data) = reader.field(base, "_data")
        && let Some(key) = unless_raised(reader.py, base.call_method1("encodekey", (key,)))?
    {
        return item(reader, &data, &key);
    }
    Ok(Found::NeedsWholeBase)
}

/// Whether looking it up runs no user code.
pub(super) fn is_plain_key(key: &Object<'_>) -> bool {
    scalar::is_scalar(key)
        || key.cast_exact::<PyTuple>().is_ok_and(|parts| parts.as_slice().iter().all(scalar::is_scalar))
}

/// Whether storing an attribute or item of the object runs no code that could read the rest of it.
pub(super) fn stores_plainly<'py>(reader: &mut Reader<'_, 'py>, object: &Object<'py>) -> bool {
    reader.one(object, Probe::Class);
    if object.is_exact_instance_of::<PyDict>()
        || object.is_exact_instance_of::<PyModule>()
        || object.is_exact_instance_of::<PyFunction>()
    {
        return true;
    }
    let layout = reader.layout(&object.get_type());
    // The one plain class that the rules know exactly is `SimpleNamespace`.
    if layout.kind == InstanceKind::Environment || layout.kind == InstanceKind::Plain && layout.is_exact {
        return true;
    }
    let is_plain = layout.stores_plainly.get().unwrap_or_else(|| has_no_store_hooks(reader, &layout.class));
    layout.stores_plainly.set(Some(is_plain));
    is_plain
}

fn has_no_store_hooks<'py>(reader: &mut Reader<'_, 'py>, class: &Bound<'py, PyType>) -> bool {
    let object_class = reader.py.get_type::<PyAny>();
    let is_hook =
        |name: String| matches!(&*name, "__setattr__" | "__delattr__" | "__setitem__" | "__delitem__");
    reader.field(class, "__mro__");
    class::mro(class).iter().filter(|base| !base.is(&object_class)).all(|base| {
        base.cast().is_ok_and(is_written_in_python)
            && reader.attributes(&base, Bookkeeping::Class.names(), &[]).chunks_exact(2).all(|pair| {
                reader.descriptor_methods(&pair[1]);
                !text(&pair[0]).is_some_and(is_hook)
                    && (is_slot(&pair[1]) || !descriptor::has_setter(&pair[1]))
            })
    })
}
