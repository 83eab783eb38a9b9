//! Recording the reads that decide where Python finds an attribute.

use livescope_namespace::cpython::Observer;
use livescope_runtime::{class, descriptor, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType};

use crate::{Probe, Recorder};

type Object<'py> = Bound<'py, PyAny>;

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
        self.descriptor_methods(member);
        descriptor::is_data_descriptor(member)
    }
}

impl<'py> Recorder<'py> {
    /// Records whether `member` is a descriptor. It becomes one as soon as its own class gains one of these methods.
    pub fn descriptor_methods(&mut self, member: &Object<'py>) {
        let (py, class) = (member.py(), member.get_type());
        if self.is_on && (!class::is_immutable(&class) || member.is_instance_of::<PyModule>()) {
            self.one(member, Probe::Class);
            for method in [intern!(py, "__get__"), intern!(py, "__set__"), intern!(py, "__delete__")] {
                self.one(&class, Probe::Member(method));
            }
        }
    }
}
