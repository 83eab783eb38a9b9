//! Values for which the user has said what counts.
//!
//! ```python
//! class Kernel:
//!     @property
//!     def warps(self): return self._warps
//! register(Kernel, lambda kernel: (kernel.fn, kernel.warps))
//! ```
//!
//! A *describer* is a hasher, or the `describe` of a registered wrapper. What it gives is in the key. The
//! guard may not call it, so it watches what the describer reads: `kernel.fn`, and through the property,
//! `kernel._warps`. The rest of the object, such as its caches, may change.

use livescope_namespace::cpython::{Location, locate};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyModule, PyString, PyType};

use crate::cpython::classes::{is_written_in_python, qualname};
use crate::cpython::guard::Probe;
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn hasher_for(&self, value: &Object<'py>) -> Option<Object<'py>> {
        self.hashers.of(value)
    }

    /// A value, whole: as its hasher gives it, if it has one.
    pub(crate) fn value(&mut self, value: &Object<'py>) -> PyResult<()> {
        let Some(hasher) = self.hasher_for(value) else { return self.value_without_hasher(value) };
        self.watch_through(&hasher, value);
        self.key.tag(Tag::Hashed);
        self.class_of(value);
        if self.key.is_on() {
            if self.layout(&value.get_type()).has_identity {
                self.key.give_identity();
            }
            self.descend_into_stand_in()?;
            self.link(Task::StandIn(hasher.call1((value,))?));
        }
        Ok(())
    }

    /// What an object holds, whatever hashers and the registry say about it.
    pub(crate) fn state(&mut self, object: &Object<'py>) -> PyResult<()> {
        if let Ok(class) = object.cast::<PyType>() {
            self.class(class)
        } else if let Ok(function) = object.cast::<PyFunction>() {
            self.function(function)
        } else if let Ok(module) = object.cast::<PyModule>() {
            self.module(module)
        } else {
            self.instance(object)
        }
    }

    /// Has the guard watch what `describer` reads of the object.
    pub(super) fn watch_through(&mut self, describer: &Object<'py>, object: &Object<'py>) {
        self.guard.one(object, Probe::Class);
        self.watch(match describer.cast::<PyFunction>() {
            Ok(function) => Task::Describer(function.clone(), object.clone()),
            Err(_) => Task::State(object.clone()),
        });
    }

    /// For a describer's `object.name`: watches what that property or method reads. False if it is neither.
    pub(crate) fn watch_accessor(&mut self, object: &Object<'py>, name: &Bound<'py, PyString>) -> bool {
        let (Location::DataDescriptor(member) | Location::Member(member)) =
            locate(object, name, &mut self.guard)
        else {
            return false;
        };
        let class = member.get_type();
        let is_property = !is_written_in_python(&class) && qualname(&class) == "property";
        let accessor = if is_property { self.field(&member, "fget") } else { Some(member) };
        let Some(Ok(function)) = accessor.map(Bound::cast_into::<PyFunction>) else { return false };
        self.watch(Task::Describer(function, object.clone()));
        true
    }
}
