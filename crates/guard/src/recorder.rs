//! Turning what a walk reads into checks.

use ahash::{AHashSet, RandomState};
use hashbrown::HashTable;
use livescope_runtime::{Address, Once, class, version};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyTuple, PyType};

use super::Guard;
use super::check::{Check, Checks, Span, Test};
use super::contents::{ContentCheck, Recheck};
use super::memory::RecordedMemory;
use super::probe::{Probe, View, all_attributes, is_number};
use super::retention::has_only_leaves;
use crate::SkippedNames;

type Object<'py> = Bound<'py, PyAny>;

/// Reads objects, and remembers what it saw.
pub struct Recorder<'py> {
    /// False when only a fingerprint is wanted.
    pub is_on: bool,
    /// Whether the guard warns if comparing contents takes long. It starts as true.
    pub warns_if_slow: bool,
    pub(super) is_weak: bool,
    pub(super) checks: Checks,
    pub(super) contents: Vec<ContentCheck>,
    /// The arrays among their subjects.
    known_arrays: AHashSet<Address>,
    is_blind: bool,
    /// Whether it reads a compiler.
    pub(super) skips_scratch: bool,
    /// Every object that the checks name, some more than once.
    pub(super) objects: Vec<Object<'py>>,
    /// Some of their addresses, by a few of their bits. It catches most repeats, and needs no memory for each object.
    recently_kept: [Address; 128],
    /// The indices of the checks, by their questions.
    known: HashTable<u32>,
    known_lookups: AHashSet<(u32, Address, Address)>,
    /// In a weak guard, the tuples that some check expects. Any other, such as a stand-in, is left alone.
    found_tuples: AHashSet<Address>,
    hasher: RandomState,
}

/// What a check asks of its subject, without the answer that it expects.
#[derive(PartialEq, Eq, Hash)]
enum Question {
    One(Probe<Address>),
    Number(Probe<Address>),
    All(View),
    Attributes(&'static SkippedNames),
    Entries,
    Members,
    Function,
}

fn question(subject: Address, test: Test) -> (Address, Question) {
    let question = match test {
        Test::One(probe, _) => Question::One(probe),
        Test::Number(probe) => Question::Number(probe),
        Test::All(view, _) => Question::All(view),
        Test::Attributes { skipped, .. } => Question::Attributes(skipped),
        Test::Entries(_) => Question::Entries,
        Test::Members(_) => Question::Members,
        Test::Function(_) => Question::Function,
    };
    (subject, question)
}

impl<'py> Recorder<'py> {
    /// `is_weak` asks for a guard that owns nothing that may lead back to its target.
    pub fn new(is_on: bool, is_weak: bool) -> Self {
        let (checks, objects, known, known_lookups, found_tuples, hasher) = Default::default();
        Self {
            is_on,
            warns_if_slow: true,
            is_weak,
            checks,
            contents: Vec::new(),
            known_arrays: AHashSet::new(),
            is_blind: false,
            skips_scratch: false,
            objects,
            recently_kept: [Address::NONE; 128],
            known,
            known_lookups,
            found_tuples,
            hasher,
        }
    }

    /// What the probe gives for the subject.
    pub fn one(&mut self, subject: &Object<'py>, probe: Probe<&Object<'py>>) -> Option<Object<'py>> {
        if let (Probe::Own(name), true) = (probe, self.is_on) {
            let dict = self.one(subject, Probe::InstanceDict)?;
            return self.one(&dict, Probe::Entry(name));
        }
        let found = probe.map(Bound::as_borrowed).read(subject);
        if !self.is_on || self.is_fixed(subject, probe, found.is_some()) {
            return found;
        }
        let expected = found.as_ref().map_or(Address::NONE, |found| self.keep(found));
        match probe.map(|key| self.keep(key)) {
            Probe::Entry(key) => self.add_lookup(subject, Test::Entries, key, expected),
            Probe::Member(name) => self.add_lookup(subject, Test::Members, name, expected),
            probe => self.add(subject, Test::One(probe, expected)),
        }
        found
    }

    /// Whether the probe gives an exact `int` or `float`. If so, that is recorded, but not which number it is.
    pub fn number(&mut self, subject: &Object<'py>, probe: Probe<&Object<'py>>) -> bool {
        if !probe.map(Bound::as_borrowed).read(subject).is_some_and(|found| is_number(&found)) {
            return false;
        }
        if let (Probe::Own(name), true) = (probe, self.is_on) {
            let dict = self.one(subject, Probe::InstanceDict);
            return dict.is_some_and(|dict| self.number(&dict, Probe::Entry(name)));
        }
        if self.is_on {
            let probe = probe.map(|key| self.keep(key));
            self.add(subject, Test::Number(probe));
        }
        true
    }

    /// Adds a check that is run on every pass, after the cheaper ones.
    pub fn recheck(&mut self, subject: &Object<'py>, test: Box<dyn Recheck>) {
        if self.is_on {
            let subject = self.keep(subject);
            self.contents.push(ContentCheck { subject, test, is_dropped: false.into() });
        }
    }

    /// Records the bytes and the layout of a NumPy array, or of any object with the buffer protocol.
    /// False if it exposes no memory.
    pub fn memory(&mut self, array: &Object<'py>) -> PyResult<bool> {
        if !self.is_on {
            return RecordedMemory::is_possible(array);
        }
        if !self.known_arrays.contains(&Address::of(array)) {
            let Some(recorded) = RecordedMemory::of(array)? else { return Ok(false) };
            self.recheck(array, Box::new(recorded));
            self.known_arrays.insert(Address::of(array));
        }
        Ok(true)
    }

    /// Makes the guard [blind](Guard::is_blind).
    pub fn never_current(&mut self) {
        self.is_blind |= self.is_on;
    }

    /// Whether the probe gives the same for as long as the subject lives, so that it needs no check.
    fn is_fixed(&self, subject: &Object<'py>, probe: Probe<&Object<'py>>, is_found: bool) -> bool {
        match probe {
            Probe::Class => class::is_immutable(&subject.get_type()) && !subject.is_instance_of::<PyModule>(),
            Probe::Member(_) => subject.cast().is_ok_and(class::is_immutable),
            // A weak guard has to find a class's dictionary, since owning that would keep the class alive.
            Probe::InstanceDict => {
                !is_found
                    || subject.is_exact_instance_of::<PyModule>()
                    || subject.is_instance_of::<PyType>() && !self.is_weak
            }
            _ => false,
        }
    }

    /// `None` if the subject cannot be read this way, as when another thread resizes it meanwhile.
    pub fn all(&mut self, subject: &Object<'py>, view: View) -> Option<Vec<Object<'py>>> {
        if self.skips_scratch
            && let Some(parts) = self.settings_in_scratch(subject, view)
        {
            return Some(parts);
        }
        let is_about_registries = self.is_on && matches!(view, View::Registered | View::Subclasses);
        let version = is_about_registries.then(|| version::of_abc_registries(subject.py())).flatten();
        let mut parts = Vec::new();
        let is_read = view.all(subject, |part| {
            parts.push(part.clone());
            true
        });
        let needs_check = match view {
            // A tuple cannot change, but one that is borrowed can be replaced by another at its address.
            View::Tuple => self.found_tuples.contains(&Address::of(subject)) && !has_only_leaves(subject),
            // The walk reads an `OrderedDict`'s entries too, and fewer than two have only one order.
            View::Iterated => !subject.cast::<PyDict>().is_ok_and(|dict| is_read && dict.len() < 2),
            View::List | View::Dict | View::Registered | View::Subclasses => true,
        };
        if self.is_on && needs_check {
            let (expected, index) = (self.keep_all(&parts), self.checks.list.len());
            self.add(subject, Test::All(view, expected));
            if let (Some(check), Some(version)) =
                (self.checks.list.get_mut(index), version.filter(|_| is_read))
            {
                check.version = version.get().into();
            }
        }
        is_read.then_some(parts)
    }

    /// Names and values, by turns.
    pub fn attributes(
        &mut self,
        subject: &Object<'py>,
        skipped: &'static SkippedNames,
        ignored: &[Object<'py>],
    ) -> Vec<Object<'py>> {
        let mut parts = Vec::new();
        let Some(Ok(dict)) = self.one(subject, Probe::InstanceDict).map(Bound::cast_into) else {
            return parts;
        };
        let ignored_names: Vec<_> = ignored.iter().map(Address::of).collect();
        all_attributes(&dict, skipped, &ignored_names, |part| {
            parts.push(part.clone());
            true
        });
        if self.is_on {
            let (ignored, expected) = (self.keep_all(ignored), self.keep_all(&parts));
            self.add(&dict, Test::Attributes { skipped, ignored, expected });
        }
        parts
    }

    /// An entry of a module's dictionary.
    pub fn global(&mut self, dict: &Bound<'py, PyDict>, name: &Object<'py>) -> Option<Object<'py>> {
        self.one(dict, Probe::Entry(name))
    }

    /// Notes the values that were read for [`FIELD_NAMES`](livescope_runtime::function::FIELD_NAMES).
    pub fn function(&mut self, function: &Bound<'py, PyFunction>, fields: &[Option<Object<'py>>; 5]) {
        if !self.is_on {
            return;
        }
        let addresses =
            fields.each_ref().map(|field| field.as_ref().map_or(Address::NONE, |field| self.keep(field)));
        let expected = self.checks.add_parts(addresses.into_iter());
        self.add(function, Test::Function(expected));
        // A default or an annotation may be the target, so a weak guard finds these rather than own them.
        for (probe, field) in
            [Probe::Defaults, Probe::KeywordDefaults, Probe::Annotations].into_iter().zip(&fields[1..])
        {
            if self.is_weak && field.as_ref().is_some_and(|field| !has_only_leaves(field)) {
                self.one(function, probe);
            }
        }
    }

    /// The guard. It holds `targets` weakly if they allow that, and is stale once one has died.
    pub fn finish(mut self, targets: &[Object<'py>]) -> Guard {
        let (owned, weakly_held, target_count) = self.divide_objects(targets);
        self.checks.list.shrink_to_fit();
        self.checks.parts.shrink_to_fit();
        Guard {
            checks: self.checks,
            contents: self.contents,
            is_blind: self.is_blind,
            warns_if_slow: self.warns_if_slow,
            owned,
            weakly_held,
            target_count,
            has_passed: false.into(),
            schedule: Once::new(),
        }
    }

    pub(super) fn keep(&mut self, object: &Object<'py>) -> Address {
        let address = Address::of(object);
        let recent = &mut self.recently_kept[address.number() / 16 % 128];
        if std::mem::replace(recent, address) != address {
            self.objects.push(object.clone());
            self.found_tuples.extend((self.is_weak && object.is_instance_of::<PyTuple>()).then_some(address));
        }
        address
    }

    pub(super) fn keep_all(&mut self, objects: &[Object<'py>]) -> Span {
        objects.iter().for_each(|object| _ = self.keep(object));
        self.checks.add_parts(objects.iter().map(Address::of))
    }

    /// The first check that asks the same.
    fn known_test(&self, subject: &Object<'py>, test: Test) -> Option<Test> {
        let (asked, list) = (question(Address::of(subject), test), &self.checks.list);
        let is_same =
            |&index: &u32| question(list[index as usize].subject, list[index as usize].test) == asked;
        self.known.find(self.hasher.hash_one(&asked), is_same).map(|&index| list[index as usize].test)
    }

    /// Adds a check, unless it is known. If the subject changed during the walk, both answers stand, and one fails.
    pub(super) fn add(&mut self, subject: &Object<'py>, test: Test) {
        let known = self.known_test(subject, test);
        let checks = &mut self.checks;
        let (is_repeat, first_part) = match (known, test) {
            (Some(Test::One(_, old)), Test::One(_, new)) => (old == new, None),
            (Some(Test::Number(_)), _) => (true, None),
            (Some(Test::All(_, old) | Test::Function(old)), Test::All(_, new) | Test::Function(new)) => {
                (checks.parts(old) == checks.parts(new), Some(new))
            }
            (
                Some(Test::Attributes { ignored: old_ignored, expected: old, .. }),
                Test::Attributes { ignored, expected, .. },
            ) => {
                let is_same = |old, new| checks.parts(old) == checks.parts(new);
                (is_same(old_ignored, ignored) && is_same(old, expected), Some(ignored))
            }
            _ => (false, None),
        };
        if is_repeat {
            return first_part.into_iter().for_each(|span| checks.drop_parts_from(span));
        }
        let (subject, index) = (self.keep(subject), self.checks.list.len() as u32);
        self.checks.list.push(Check::new(subject, test));
        if known.is_none() {
            let (list, hasher) = (&self.checks.list, &self.hasher);
            let hash = |&index: &u32| {
                hasher.hash_one(question(list[index as usize].subject, list[index as usize].test))
            };
            self.known.insert_unique(hash(&index), index, hash);
        }
    }

    /// All look-ups in one dictionary or class are one check, which one version or one watcher covers.
    fn add_lookup(&mut self, subject: &Object<'py>, test: fn(u32) -> Test, key: Address, expected: Address) {
        let fresh = self.checks.lookups.len() as u32;
        let index = match self.known_test(subject, test(fresh)) {
            Some(Test::Entries(index) | Test::Members(index)) => index,
            _ => {
                self.checks.lookups.push(Vec::new());
                self.add(subject, test(fresh));
                fresh
            }
        };
        if self.known_lookups.insert((index, key, expected)) {
            self.checks.lookups[index as usize].push((key, expected));
        }
    }
}
