//! Building a guard out of what a walk looks at.

use ahash::{AHashMap, AHashSet};
use livescope_runtime::Once;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyList, PyModule, PyTuple, PyType, PyWeakrefReference};

use super::probe::has_dict;
use super::{Address, Check, Guard, Namespace, Probe, Test, View, all_attributes};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::is_immutable;

/// Reads objects, and remembers what it saw.
pub(crate) struct Recorder<'py> {
    /// False when only a fingerprint is wanted.
    pub is_on: bool,
    /// Whether the guard must avoid owning what may lead back to a receiver.
    pub is_loose: bool,
    guard: Guard,
    known: AHashSet<Check>,
    known_globals: AHashSet<[Address; 3]>,
    namespaces: AHashMap<Address, usize>,
    objects: Vec<Bound<'py, PyAny>>,
}

impl<'py> Recorder<'py> {
    pub fn new(is_on: bool, is_loose: bool) -> Self {
        let (known, known_globals, namespaces) = Default::default();
        Self {
            is_on,
            is_loose,
            guard: Guard::default(),
            known,
            known_globals,
            namespaces,
            objects: Vec::new(),
        }
    }

    pub fn one(
        &mut self,
        subject: &Bound<'py, PyAny>,
        probe: Probe<&Bound<'py, PyAny>>,
    ) -> Option<Bound<'py, PyAny>> {
        let found = probe.map(Bound::as_borrowed).read(subject);
        let is_fixed = match probe {
            Probe::Class => {
                is_immutable(&subject.get_type())
                    && !subject.is_instance_of::<PyModule>()
                    && !(self.is_loose && is_container(subject))
            }
            Probe::Member(_) => subject.cast().is_ok_and(is_immutable),
            _ => false,
        };
        if self.is_on && !is_fixed {
            let probe = probe.map(|key| self.keep(key));
            let expected = found.as_ref().map_or(Address::NONE, |found| self.keep(found));
            self.add(subject, Test::One(probe, expected));
        }
        found
    }

    /// `None` if the subject cannot be read this way, as when another thread resizes it meanwhile.
    pub fn all(&mut self, subject: &Bound<'py, PyAny>, view: View) -> Option<Vec<Bound<'py, PyAny>>> {
        let mut parts = Vec::new();
        let is_read = view.all(subject, |part| {
            parts.push(part.clone());
            true
        });
        if self.is_on && (view != View::Tuple || self.is_loose) {
            let expected = parts.iter().map(|part| self.keep(part)).collect();
            self.add(subject, Test::All(view, expected));
        }
        is_read.then_some(parts)
    }

    /// Names and values, by turns.
    pub fn attributes(
        &mut self,
        subject: &Bound<'py, PyAny>,
        bookkeeping: Bookkeeping,
        ignored: &[Bound<'py, PyAny>],
    ) -> Vec<Bound<'py, PyAny>> {
        let ignored: Box<[Address]> = ignored.iter().map(|name| self.keep(name)).collect();
        let mut parts = Vec::new();
        all_attributes(subject, bookkeeping, &ignored, |part| {
            parts.push(part.clone());
            true
        });
        if self.is_on && has_dict(subject) {
            let expected = parts.iter().map(|part| self.keep(part)).collect();
            self.add(subject, Test::Attributes { bookkeeping, ignored, expected });
        }
        parts
    }

    /// An entry of a module's dictionary.
    pub fn global(
        &mut self,
        dict: &Bound<'py, PyDict>,
        name: &Bound<'py, PyAny>,
    ) -> Option<Bound<'py, PyAny>> {
        let found = Probe::Entry(name.as_borrowed()).read(dict);
        let (subject, expected) = (Address::of(dict), Address::of_optional(found.as_ref()));
        if self.is_on && self.known_globals.insert([subject, Address::of(name), expected]) {
            let name = self.keep(name);
            self.objects.extend(found.clone());
            let namespaces = &mut self.guard.namespaces;
            let place = *self.namespaces.entry(subject).or_insert_with(|| {
                namespaces.push(Namespace::new(dict.clone().unbind()));
                namespaces.len() - 1
            });
            namespaces[place].expect(name, expected);
        }
        found
    }

    /// Notes the values that were read for [`FUNCTION_FIELDS`](super::FUNCTION_FIELDS).
    pub fn function(&mut self, function: &Bound<'py, PyFunction>, fields: &[Option<Bound<'py, PyAny>>; 5]) {
        if self.is_on {
            let expected =
                fields.each_ref().map(|field| field.as_ref().map_or(Address::NONE, |field| self.keep(field)));
            self.add(function, Test::Function(expected));
        }
    }

    fn keep(&mut self, object: &Bound<'py, PyAny>) -> Address {
        self.objects.push(object.clone());
        Address::of(object)
    }

    fn add(&mut self, subject: &Bound<'py, PyAny>, test: Test) {
        let check = Check { subject: self.keep(subject), test };
        if self.known.insert(check.clone()) {
            self.guard.checks.push(check);
        }
    }

    /// The guard, which does not own the objects that its caller holds.
    pub fn finish(self, held_by_caller: &[Address]) -> Guard {
        let found = if self.is_loose { self.found_first() } else { AHashMap::new() };
        let Self { mut guard, mut objects, .. } = self;
        objects.sort_unstable_by_key(Bound::as_ptr);
        objects.dedup_by_key(|object| object.as_ptr());
        for object in objects.into_iter().filter(|object| !held_by_caller.contains(&Address::of(object))) {
            let sighting = found.get(&Address::of(&object));
            // SAFETY: the object is live. One that the collector does not track leads nowhere.
            let may_lead_back = sighting.is_some() && unsafe { ffi::PyObject_IS_GC(object.as_ptr()) } != 0;
            if may_lead_back && is_container(&object) && sighting == Some(&Sighting::FoundThenChecked) {
                guard.is_loose = true;
            } else if let Some(Ok(reference)) = may_lead_back.then(|| PyWeakrefReference::new(&object)) {
                guard.is_loose = true;
                guard.weak.push(reference.unbind());
            } else {
                guard.owned.push(object.unbind());
            }
        }
        guard
    }

    /// The objects that a run meets inside another before it needs them for anything else.
    fn found_first(&self) -> AHashMap<Address, Sighting> {
        let mut sightings = AHashMap::new();
        for binding in self.guard.namespaces.iter().flat_map(|namespace| &namespace.bindings) {
            sightings.insert(binding.expected, Sighting::Compared);
        }
        for Check { subject, test } in &self.guard.checks {
            let sighting = sightings.entry(*subject).or_insert(Sighting::Needed);
            if *sighting == Sighting::Found && matches!(test, Test::One(Probe::Class, _)) {
                *sighting = Sighting::FoundThenChecked;
            }
            let (expected, sighting) = match test {
                Test::One(probe, expected) => {
                    probe.map(|key| sightings.insert(key, Sighting::Needed));
                    (std::slice::from_ref(expected), Sighting::Found)
                }
                Test::All(_, expected) | Test::Attributes { expected, .. } => {
                    (&expected[..], Sighting::Found)
                }
                Test::Function(expected) => (&expected[..], Sighting::Compared),
            };
            for &address in expected {
                sightings.entry(address).or_insert(sighting);
            }
        }
        sightings.retain(|_, sighting| *sighting != Sighting::Needed);
        sightings
    }
}

/// How a run of the guard first meets an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    /// As a subject or a key. Nothing else may be keeping it alive.
    Needed,
    /// As an address, without holding it.
    Compared,
    /// Inside another object, and holds it from then on.
    Found,
    /// The same, and its class is checked too, so that a new object at its address is no danger.
    FoundThenChecked,
}

/// These cannot be weakly referenced, but all that a walk learns from them is checked.
fn is_container(object: &Bound<'_, PyAny>) -> bool {
    static NAMESPACE: Once<Py<PyType>> = Once::new();
    object.is_exact_instance_of::<PyList>()
        || object.is_exact_instance_of::<PyDict>()
        || object.is_exact_instance_of::<PyTuple>()
        || NAMESPACE
            .import(object.py(), "types", "SimpleNamespace")
            .is_ok_and(|class| object.get_type().is(class))
}
