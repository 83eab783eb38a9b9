//! Finding how a compiler differs from what its guard expects, and making the guard expect that.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use livescope_runtime::Address;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::log::Change;
use super::{LOG, State};
use crate::check::{Check, Pass, Span, Test};
use crate::probe::all_attributes;
use crate::{Guard, Probe, Recorder, View};

type Object<'py> = Bound<'py, PyAny>;

pub(super) struct Revision<'py> {
    py: Python<'py>,
    pub changes: Vec<Change>,
    /// The checks as they would pass now.
    revised: Recorder<'py>,
    /// Indices of the checks of contents that fail.
    failed_contents: Vec<usize>,
    /// The guard that was compared. It keeps the old objects in `changes` alive.
    guard: Arc<Guard>,
    /// The log's time when it was compared.
    pub time: u64,
}

impl<'py> Revision<'py> {
    /// `None` if the compiler has died.
    pub fn of(py: Python<'py>, state: &State) -> PyResult<Option<Self>> {
        let (time, guard) = (LOG.with(py, |log| log.time()), state.identities(py));
        let mut pass = Pass::new(py, &guard);
        if !pass.hold_all_weakly_held() {
            return Ok(None);
        }
        let (changes, failed_contents) = Default::default();
        let revised = Recorder::new(true, false);
        let mut revision = Self { py, changes, revised, failed_contents, guard: guard.clone(), time };
        for check in &guard.checks.list {
            // SAFETY: nothing is borrowed, and the pass holds all that is weakly held.
            unsafe {
                let has_passed = pass.passes(check);
                revision.revise(&guard, check, has_passed);
            }
        }
        let pass = Pass::new(py, &state.contents);
        for (index, check) in state.contents.contents.iter().enumerate() {
            // SAFETY: that guard owns all of its subjects.
            if !unsafe { check.passes(&pass) }? {
                revision.changes.push(Change::Container(check.subject));
                revision.failed_contents.push(index);
            }
        }
        Ok(Some(revision))
    }

    /// Makes the guard expect things as they were found, unless another thread has revised it since.
    pub fn apply(self, state: &State) {
        for index in self.failed_contents {
            state.contents.contents[index].is_dropped.store(true, Relaxed);
        }
        let mut revised = Arc::new(self.revised.finish(&[]));
        state.identities.with(self.py, |guard| {
            if Arc::ptr_eq(guard, &self.guard) {
                std::mem::swap(guard, &mut revised);
                state.revised_at.store(self.time, Relaxed);
            }
        });
    }

    /// # Safety
    /// Every object that the check names must be alive.
    unsafe fn revise(&mut self, guard: &Guard, check: &Check, has_passed: bool) {
        let (py, checks) = (self.py, &guard.checks);
        // SAFETY: the caller's promise.
        let object = |address: Address| unsafe { address.bind(py) }.to_owned();
        let objects = |span: Span| -> Vec<_> {
            checks
                .parts(span)
                .iter()
                .filter(|&&part| part != Address::NONE)
                .map(|&part| object(part))
                .collect()
        };
        let subject = object(check.subject);
        let keys: Vec<_> = checks.keys(check.test).into_iter().map(object).collect();
        match check.test {
            Test::One(probe, expected) => self.binding(&subject, probe.map(|_| &keys[0]), expected),
            Test::Number(probe) => {
                if !self.revised.number(&subject, probe.map(|_| &keys[0])) {
                    self.changes.push(Change::Container(check.subject));
                }
            }
            Test::Entries(index) | Test::Members(index) => {
                let probe = if matches!(check.test, Test::Entries(_)) { Probe::Entry } else { Probe::Member };
                for (key, &(_, expected)) in keys.iter().zip(&checks.lookups[index as usize]) {
                    self.binding(&subject, probe(key), expected);
                }
            }
            Test::Attributes { skipped, ignored, expected } => {
                let mut parts = Vec::new();
                if let Ok(dict) = subject.cast() {
                    all_attributes(dict, skipped, checks.parts(ignored), |part| {
                        parts.push(part.clone());
                        true
                    });
                }
                self.entries(check.subject, checks.parts(expected), &parts);
                let (ignored, expected) =
                    (self.revised.keep_all(&objects(ignored)), self.revised.keep_all(&parts));
                self.revised.add(&subject, Test::Attributes { skipped, ignored, expected });
            }
            Test::All(view, expected) if has_passed => {
                let (expected, index) =
                    (self.revised.keep_all(&objects(expected)), self.revised.checks.list.len());
                self.revised.add(&subject, Test::All(view, expected));
                if let Some(copy) = self.revised.checks.list.get_mut(index) {
                    copy.version = check.version.load(Relaxed).into();
                }
            }
            Test::All(View::Dict, expected) => self.dict(&subject, &objects(expected)),
            Test::Function(expected) if has_passed => {
                objects(expected).iter().for_each(|field| _ = self.revised.keep(field));
                let expected = self.revised.checks.add_parts(checks.parts(expected).iter().copied());
                self.revised.add(&subject, Test::Function(expected));
            }
            Test::All(..) | Test::Function(_) => self.changes.push(Change::Container(check.subject)),
        }
    }

    fn binding(&mut self, subject: &Object<'py>, probe: Probe<&Object<'py>>, from: Address) {
        let to = Address::of_optional(self.revised.one(subject, probe).as_ref());
        if to != from {
            let probe = probe.map(Address::of);
            self.changes.push(Change::Binding { subject: Address::of(subject), probe, from, to });
        }
    }

    /// A dictionary that gains or loses keys is a memo, but it may have settings under names too.
    fn dict(&mut self, subject: &Object<'py>, old: &[Object<'py>]) {
        let new = Recorder::new(false, false).all(subject, View::Dict).unwrap_or_default();
        let keys = |parts: &[Object<'py>]| parts.iter().step_by(2).map(Address::of).collect::<Vec<_>>();
        if keys(old) == keys(&new) {
            self.entries(Address::of(subject), &old.iter().map(Address::of).collect::<Vec<_>>(), &new);
            let expected = self.revised.keep_all(&new);
            return self.revised.add(subject, Test::All(View::Dict, expected));
        }
        self.changes.push(Change::Container(Address::of(subject)));
        for pair in old.chunks_exact(2).filter(|pair| pair[0].is_exact_instance_of::<PyString>()) {
            self.binding(subject, Probe::Entry(&pair[0]), Address::of(&pair[1]));
        }
    }

    /// Notes a change for each key whose value differs. Both lists have keys and values by turns.
    fn entries(&mut self, subject: Address, old: &[Address], new: &[Object<'py>]) {
        let mut values: AHashMap<_, _> =
            old.chunks_exact(2).map(|it| (it[0], (it[1], Address::NONE))).collect();
        for pair in new.chunks_exact(2) {
            values.entry(Address::of(&pair[0])).or_insert((Address::NONE, Address::NONE)).1 =
                Address::of(&pair[1]);
        }
        for (key, (from, to)) in values.into_iter().filter(|(_, (from, to))| from != to) {
            self.changes.push(Change::Binding { subject, probe: Probe::Entry(key), from, to });
        }
    }
}
