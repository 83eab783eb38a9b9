//! Values for which the user has said what counts.

use pyo3::prelude::*;
use pyo3::types::PyFunction;

use crate::cpython::classes::qualname;
use crate::cpython::guard::Probe;
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn hasher_for(&self, value: &Object<'py>) -> Option<Object<'py>> {
        let hashers = &self.options.hashers;
        (!hashers.is_empty()).then_some(())?;
        let bases = value.get_type().mro();
        let (_, hasher) = bases.iter().find_map(|base| hashers.iter().find(|(class, _)| base.is(class)))?;
        Some(hasher.bind(self.py).clone())
    }

    /// A value, whole: as its hasher gives it, if it has one.
    pub(crate) fn value(&mut self, value: &Object<'py>) -> PyResult<()> {
        let Some(hasher) = self.hasher_for(value) else { return self.value_without_hasher(value) };
        self.watch_through(&hasher, value);
        if self.key.is_on() {
            self.key.field(Tag::Hashed, qualname(&value.get_type()).as_bytes());
            self.descend_into_stand_in()?;
            self.link(Task::StandIn(hasher.call1((value,))?));
        }
        Ok(())
    }

    /// The guard may not call `describer`, so it watches what that reads of the object.
    pub(super) fn watch_through(&mut self, describer: &Object<'py>, object: &Object<'py>) {
        self.guard.one(object, Probe::Class);
        let task = match describer.cast::<PyFunction>() {
            Ok(function) if self.libraries.of_function(function).is_none() => {
                Task::Describer(function.clone(), object.clone())
            }
            _ => Task::State(object.clone()),
        };
        self.watch(task);
    }
}
