//! One step along a name: a variable, an attribute or an item. Each records all that decided it.

use std::rc::Rc;

use livescope_namespace::cpython::{Location, Observer, has_hook, locate};
use livescope_runtime::{class, descriptor, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyInt, PyList, PyModule, PyString, PyTuple, PyType};

use super::CodeContext;
use crate::DependencyKind;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{
    is_descriptor, is_immutable, is_native_getter, is_slot, is_written_in_python, qualname, stored,
    stored_text, text,
};
use crate::cpython::guard::{Probe, Recorder, instance_dict};
use crate::cpython::unless_raised;
use crate::cpython::walk::values::layout::Contents;
use crate::cpython::walk::values::scalar;
use crate::cpython::walk::{Object, Walk, known};

/// What a step gives.
#[derive(Clone)]
pub(crate) enum LookedUp<'py> {
    Value(Object<'py>),
    /// A library's module worked it out, and the guard cannot ask again.
    Computed(Object<'py>),
    /// Something that counts only as these words.
    Note(Rc<str>),
    /// Code would run that is given the whole of the base.
    NeedsWhole,
}

impl<'py> LookedUp<'py> {
    pub fn of(value: Option<Object<'py>>) -> Self {
        value.map_or_else(|| Self::Note("absent".into()), Self::Value)
    }
}

/// The guard records each read that decides where an attribute is.
impl<'py> Observer<'py> for Recorder<'py> {
    fn class_of(&mut self, object: &Object<'py>) -> Bound<'py, PyType> {
        self.one(object, Probe::Class);
        class::of(object)
    }

    fn member(&mut self, class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        self.one(class, Probe::Member(name))
    }

    fn own(&mut self, instance: &Object<'py>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        self.one(instance, Probe::Own(name))
    }

    fn global(&mut self, globals: &Bound<'py, PyDict>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        Recorder::global(self, globals, name)
    }

    fn is_data_descriptor(&mut self, member: &Object<'py>) -> bool {
        watch_descriptor_methods(self, member);
        descriptor::is_data_descriptor(member)
    }
}

/// A member of a class becomes a descriptor as soon as its own class gains one of these methods.
fn watch_descriptor_methods<'py>(guard: &mut Recorder<'py>, member: &Object<'py>) {
    let (py, class) = (member.py(), member.get_type());
    if guard.is_on && (!is_immutable(&class) || member.is_instance_of::<PyModule>()) {
        guard.one(member, Probe::Class);
        for method in [intern!(py, "__get__"), intern!(py, "__set__"), intern!(py, "__delete__")] {
            guard.one(&class, Probe::Member(method));
        }
    }
}

impl<'py> Walk<'_, 'py> {
    pub(crate) fn variable(
        &mut self,
        name: &Bound<'py, PyString>,
        context: &CodeContext<'py>,
        may_be_free: bool,
    ) -> PyResult<(LookedUp<'py>, DependencyKind)> {
        if let Some(cell) = context.cells.get(name.to_str()?).filter(|_| may_be_free) {
            return Ok((
                LookedUp::of(self.guard.one(&context.owner, Probe::Cell(*cell))),
                DependencyKind::Closure,
            ));
        }
        if !context.globals.is_exact_instance_of::<PyDict>()
            || !context.builtins.is_exact_instance_of::<PyDict>()
        {
            self.opaque("globals or builtins that are not a plain dict");
        }
        if let Some(value) = self.guard.global(&context.globals, name) {
            return Ok((LookedUp::of(self.load_if_lazy(value)?), DependencyKind::Global));
        }
        let builtin = context.builtins.cast().ok().and_then(|builtins| self.guard.global(builtins, name));
        let kind = if builtin.is_some() { DependencyKind::Builtin } else { DependencyKind::Global };
        Ok((LookedUp::of(builtin), kind))
    }

    /// As `attribute`. For a describer, the guard follows a property or method instead of watching all of `base`.
    pub(super) fn attribute_for_code(
        &mut self,
        base: &Object<'py>,
        name: &Bound<'py, PyString>,
        is_describer: bool,
    ) -> PyResult<LookedUp<'py>> {
        Ok(match self.attribute(base, name)? {
            LookedUp::NeedsWhole if is_describer && self.watch_accessor(base, name) => {
                LookedUp::Note("watched".into())
            }
            found => found,
        })
    }

    pub(crate) fn attribute(
        &mut self,
        base: &Object<'py>,
        name: &Bound<'py, PyString>,
    ) -> PyResult<LookedUp<'py>> {
        if scalar::is_scalar(base) {
            return Ok(LookedUp::NeedsWhole);
        }
        if name.to_str().is_ok_and(|name| known::names_standard_output(base, name)) {
            return Ok(LookedUp::Note("standard output".into()));
        }
        let library = base.cast::<PyModule>().ok().and_then(|module| instance_dict(module));
        let Some(globals) = library.filter(|globals| self.libraries.of_namespace(globals).is_some()) else {
            if base.is_instance_of::<PyModule>() {
                self.load_lazy_module(base)?;
                self.load_lazy_submodules(base, Some(name))?;
            }
            return self.stored_attribute(base, name);
        };
        // A library's module is not entered, so what it loads or computes on demand has to be asked for.
        let is_plain = base.is_exact_instance_of::<PyModule>() && globals.contains(name)?;
        let asked = if is_plain { None } else { self.importing(|| base.getattr(name))? };
        Ok(match (self.stored_attribute(base, name)?, asked) {
            (LookedUp::Value(value), _) if self.is_exported_method(&value, name) => LookedUp::Note(
                format!("{name} of {}", self.libraries.of_namespace(&globals).unwrap_or_default()).into(),
            ),
            (LookedUp::Value(value), _) => LookedUp::Value(value),
            (_, Some(value)) if value.is_callable() || value.is_instance_of::<PyModule>() => {
                LookedUp::Value(value)
            }
            (_, Some(value)) => LookedUp::Computed(value),
            (_, None) => LookedUp::of(None),
        })
    }

    /// `secrets.choice` is a method of an object that another module's class made.
    fn is_exported_method(&mut self, value: &Object<'py>, name: &Bound<'py, PyString>) -> bool {
        !value.is_instance_of::<PyFunction>()
            && stored(value, "__func__").is_some()
            && stored_text(value, "__name__") == text(name)
            && stored(value, "__self__")
                .is_some_and(|receiver| self.libraries.of_class(&receiver.get_type()).is_some())
            && !self.libraries.wraps_user_code(value)
            && self.libraries.export(value, None).is_none()
    }

    fn stored_attribute(
        &mut self,
        base: &Object<'py>,
        name: &Bound<'py, PyString>,
    ) -> PyResult<LookedUp<'py>> {
        Ok(match locate(base, name, &mut self.guard) {
            Location::DataDescriptor(descriptor) => self.described(base, name, &descriptor),
            Location::Own(value) => LookedUp::of(self.load_if_lazy(value)?),
            // A function is no method until an instance binds it.
            Location::OwnMember(member) if member.is_instance_of::<PyFunction>() => LookedUp::Value(member),
            Location::OwnMember(member) | Location::Member(member) => self.unbound(member),
            Location::Absent if !has_hook(base, &mut self.guard) => LookedUp::of(None),
            Location::Absent | Location::Unknown => LookedUp::NeedsWhole,
        })
    }

    /// What a data descriptor gives, if it only fetches something stored.
    fn described(
        &mut self,
        base: &Object<'py>,
        name: &Bound<'py, PyString>,
        descriptor: &Object<'py>,
    ) -> LookedUp<'py> {
        // These are left out when a function or class counts whole.
        let is_title = is_native_getter(descriptor)
            && (base.is_instance_of::<PyFunction>() || base.is_instance_of::<PyType>())
            && ["__name__", "__qualname__", "__module__", "__doc__"].iter().any(|title| name == *title);
        let class = descriptor.get_type();
        if !(is_title
            || is_slot(descriptor)
            || !is_written_in_python(&class) && qualname(&class) == "_tuplegetter")
        {
            return LookedUp::NeedsWhole;
        }
        let read = || Probe::Field(descriptor.as_borrowed()).read(base);
        match (read(), read()) {
            (Some(first), Some(second)) if !first.is(&second) => LookedUp::NeedsWhole,
            // An empty slot falls back on `__getattr__`.
            (None, _) => LookedUp::NeedsWhole,
            _ => LookedUp::of(self.guard.one(base, Probe::Field(descriptor))),
        }
    }

    /// A member of a class, unless reading it would bind it or run code.
    fn unbound(&mut self, member: Object<'py>) -> LookedUp<'py> {
        watch_descriptor_methods(&mut self.guard, &member);
        if member.get_type().is(descriptor::static_method_class(self.py)) {
            return LookedUp::of(self.field(&member, "__func__"));
        }
        if is_descriptor(&member) { LookedUp::NeedsWhole } else { LookedUp::Value(member) }
    }

    pub(crate) fn item(&mut self, base: &Object<'py>, key: &Object<'py>) -> PyResult<LookedUp<'py>> {
        self.guard.one(base, Probe::Class);
        if base.is_exact_instance_of::<PyDict>() && is_plain_key(key) {
            return Ok(LookedUp::of(self.guard.one(base, Probe::Entry(key))));
        }
        if (base.is_exact_instance_of::<PyList>() || base.is_exact_instance_of::<PyTuple>())
            && key.is_exact_instance_of::<PyInt>()
            && let Ok(index) = key.extract()
        {
            return Ok(LookedUp::of(self.guard.one(base, Probe::Index(index))));
        }
        if self.layout(&base.get_type()).contents == Contents::Environment
            && scalar::is_scalar(key)
            && let Some(data) = self.field(base, "_data")
            && let Some(key) = unless_raised(self.py, base.call_method1("encodekey", (key,)))?
        {
            return self.item(&data, &key);
        }
        Ok(LookedUp::NeedsWhole)
    }

    /// Whether storing an attribute or item of the object runs no code that could read the rest of it.
    pub(crate) fn stores_plainly(&mut self, object: &Object<'py>) -> bool {
        self.guard.one(object, Probe::Class);
        if object.is_exact_instance_of::<PyDict>() || object.is_exact_instance_of::<PyModule>() {
            return true;
        }
        let layout = self.layout(&object.get_type());
        if layout.contents == Contents::Environment {
            return true;
        }
        let is_plain = layout.stores_plainly.get().unwrap_or_else(|| self.has_no_store_hooks(&layout.class));
        layout.stores_plainly.set(Some(is_plain));
        is_plain
    }

    fn has_no_store_hooks(&mut self, class: &Bound<'py, PyType>) -> bool {
        let object_class = self.py.get_type::<PyAny>();
        self.field(class, "__mro__");
        class::mro(class).iter().filter(|base| !base.is(&object_class)).all(|base| {
            base.cast().is_ok_and(is_written_in_python)
                && self.guard.attributes(&base, Bookkeeping::Class, &[]).chunks_exact(2).all(|pair| {
                    let is_hook = |name: String| {
                        matches!(&*name, "__setattr__" | "__delattr__" | "__setitem__" | "__delitem__")
                    };
                    watch_descriptor_methods(&mut self.guard, &pair[1]);
                    !text(&pair[0]).is_some_and(is_hook)
                        && (is_slot(&pair[1]) || !descriptor::has_setter(&pair[1]))
                })
        })
    }
}

/// Whether looking it up runs no user code.
pub(super) fn is_plain_key(key: &Object<'_>) -> bool {
    scalar::is_scalar(key)
        || key.cast_exact::<PyTuple>().is_ok_and(|parts| parts.as_slice().iter().all(scalar::is_scalar))
}
