//! The checks, and running one. This is the only place where an address becomes an object again.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use livescope_runtime::{Address, compare, version};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::Guard;
use super::probe::{Probe, View, all_attributes, is_number};
use crate::SkippedNames;

type Object<'py> = Bound<'py, PyAny>;

#[derive(Default)]
pub(super) struct Checks {
    /// In the order of the walk.
    pub list: Vec<Check>,
    /// What the spans index. One list for all keeps a check small.
    pub parts: Vec<Address>,
    /// What [`Test::Entries`] and [`Test::Members`] index: each key, with what is expected under it.
    pub lookups: Vec<Vec<(Address, Address)>>,
}

pub(super) struct Check {
    pub subject: Address,
    pub test: Test,
    /// The subject's version when the check last passed, or zero.
    pub version: AtomicU64,
    /// Whether it is the first to come upon some borrowed object.
    pub finds_borrowed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    One(Probe<Address>, Address),
    /// The probe gives some number.
    Number(Probe<Address>),
    All(View, Span),
    /// The subject is a dictionary of attributes.
    Attributes {
        skipped: &'static SkippedNames,
        ignored: Span,
        expected: Span,
    },
    /// Some entries of a dictionary.
    Entries(u32),
    /// Some members of a class.
    Members(u32),
    /// The fields of a function.
    Function(Span),
}

/// A range of [`Checks::parts`].
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: u32,
    length: u32,
}

impl Check {
    pub fn new(subject: Address, test: Test) -> Self {
        Self { subject, test, version: AtomicU64::new(0), finds_borrowed: false }
    }
}

impl Checks {
    pub fn add_parts(&mut self, parts: impl Iterator<Item = Address>) -> Span {
        let start = self.parts.len();
        self.parts.extend(parts);
        let index = |index: usize| u32::try_from(index).expect("a walk meets fewer than 2^32 objects");
        Span { start: index(start), length: index(self.parts.len()) - index(start) }
    }

    /// Takes back the parts from the start of `span` on.
    pub fn drop_parts_from(&mut self, span: Span) {
        self.parts.truncate(span.start as usize);
    }

    #[inline]
    pub fn parts(&self, span: Span) -> &[Address] {
        &self.parts[span.start as usize..][..span.length as usize]
    }

    /// The objects that a test reads with, such as a dictionary's keys.
    pub fn keys(&self, test: Test) -> SmallVec<[Address; 1]> {
        let mut keys = SmallVec::new();
        match test {
            Test::One(probe, _) | Test::Number(probe) => drop(probe.map(|key| keys.push(key))),
            Test::Entries(index) | Test::Members(index) => {
                keys.extend(self.lookups[index as usize].iter().map(|&(key, _)| key));
            }
            Test::All(..) | Test::Attributes { .. } | Test::Function(_) => {}
        }
        keys
    }

    /// The objects that a test expects to find.
    pub fn expected(&self, test: Test) -> impl Iterator<Item = Address> {
        let (one, parts, lookups) = match test {
            Test::One(_, expected) => (Some(expected), &[][..], &[][..]),
            Test::Number(_) => (None, &[][..], &[][..]),
            Test::All(_, expected) | Test::Attributes { expected, .. } | Test::Function(expected) => {
                (None, self.parts(expected), &[][..])
            }
            Test::Entries(index) | Test::Members(index) => (None, &[][..], &self.lookups[index as usize][..]),
        };
        let all = one.into_iter().chain(parts.iter().copied()).chain(lookups.iter().map(|&(_, found)| found));
        all.filter(|&address| address != Address::NONE)
    }
}

/// One pass over a guard. It holds the objects that the guard does not own, since a check may run Python code.
///
/// # Order
/// Before a check is run or inspected, the pass must hold the weakly held objects that the check names, and each earlier
/// check that [finds a borrowed object](Check::finds_borrowed) must have passed in this pass.
pub(super) struct Pass<'a, 'py> {
    pub py: Python<'py>,
    guard: &'a Guard,
    held: SmallVec<[Object<'py>; 4]>,
    /// Reading it takes a call, so a pass does that once.
    abc_version: Option<NonZeroU64>,
}

impl<'a, 'py> Pass<'a, 'py> {
    #[inline]
    pub fn new(py: Python<'py>, guard: &'a Guard) -> Self {
        Self { py, guard, held: SmallVec::new(), abc_version: None }
    }

    /// Holds the weakly held object at this index. False if it has died.
    #[inline]
    pub fn hold_weakly_held(&mut self, index: usize) -> bool {
        self.guard.weakly_held[index].1.bind(self.py).upgrade().map(|object| self.held.push(object)).is_some()
    }

    pub fn hold_all_weakly_held(&mut self) -> bool {
        (0..self.guard.weakly_held.len()).all(|index| self.hold_weakly_held(index))
    }

    /// The subject of a check, and its keys.
    ///
    /// # Safety
    /// See [the order](Pass#order).
    pub unsafe fn objects_of(&self, index: usize) -> (Object<'py>, Vec<Object<'py>>) {
        let (checks, py) = (&self.guard.checks, self.py);
        // SAFETY: each is owned by the guard or, by the caller's promise, held by this pass.
        let object = |address: Address| unsafe { address.bind(py) }.to_owned();
        let check = &checks.list[index];
        (object(check.subject), checks.keys(check.test).into_iter().map(object).collect())
    }

    /// Runs a check.
    ///
    /// # Safety
    /// See [the order](Pass#order).
    #[inline(always)]
    pub unsafe fn passes(&mut self, check: &Check) -> bool {
        let (checks, py) = (&self.guard.checks, self.py);
        // SAFETY: it is owned by the guard or, by the caller's promise, held by this pass.
        let subject = unsafe { check.subject.bind(py) };
        let version = match check.test {
            Test::One(Probe::Class, class) => {
                return Address::from(subject.get_type_ptr().cast::<pyo3::ffi::PyObject>()) == class;
            }
            Test::Function(expected) => {
                let both = subject.cast().ok().zip(checks.parts(expected).try_into().ok());
                return both.is_some_and(|(function, expected)| compare::function(&function, expected));
            }
            Test::One(Probe::InstanceDict, expected)
                if !check.finds_borrowed && compare::instance_dict(&subject, expected) == Some(true) =>
            {
                return true;
            }
            Test::One(probe, expected) => {
                // SAFETY: the caller's promise.
                return unsafe { self.finds(check, &subject, probe, expected) };
            }
            Test::Number(probe) => {
                // SAFETY: the key is owned by the guard or, by the caller's promise, held by this pass.
                let found = probe.map(|key| unsafe { key.bind(py) }).read(&subject);
                return found.is_some_and(|found| is_number(&found));
            }
            Test::All(View::Dict, _) | Test::Attributes { .. } | Test::Entries(_) => {
                subject.cast().ok().and_then(|dict| version::of_dict(&dict))
            }
            Test::Members(_) => subject.cast().ok().and_then(|class| version::of_class(&class)),
            Test::All(View::Registered | View::Subclasses, _) => {
                self.abc_version = self.abc_version.or_else(|| version::of_abc_registries(py));
                self.abc_version
            }
            Test::All(..) => None,
        };
        if version.map(NonZeroU64::get) == Some(check.version.load(Relaxed)) {
            // SAFETY: the subject is as it was, so it still has them. Those with borrowed parts have
            // versions only with the GIL.
            unsafe { self.hold_expected(check) };
            return true;
        }
        // SAFETY: the caller's promise.
        let is_same = unsafe { self.compare(check, &subject) };
        if let Some(version) = version.filter(|_| is_same) {
            check.version.store(version.get(), Relaxed);
        }
        is_same
    }

    /// Runs a check of several parts without regard to versions.
    ///
    /// # Safety
    /// See [the order](Pass#order).
    #[inline(never)]
    unsafe fn compare(&mut self, check: &Check, subject: &Object<'py>) -> bool {
        let checks = &self.guard.checks;
        let (expected, view) = match check.test {
            Test::Entries(index) | Test::Members(index) => {
                return checks.lookups[index as usize].iter().all(|&(key, expected)| {
                    let is_dict = matches!(check.test, Test::Entries(_));
                    let probe = if is_dict { Probe::Entry(key) } else { Probe::Member(key) };
                    // SAFETY: the caller's promise.
                    unsafe { self.finds(check, subject, probe, expected) }
                });
            }
            Test::All(view, expected) => (checks.parts(expected), view),
            Test::Attributes { expected, .. } => (checks.parts(expected), View::Dict),
            Test::One(..) | Test::Number(_) | Test::Function(_) => return false,
        };
        // Without the GIL, another thread could free a borrowed object between comparing its address and holding it.
        let in_memory = match view {
            _ if cfg!(Py_GIL_DISABLED) && check.finds_borrowed => None,
            View::List => subject.cast().ok().map(|list| compare::list(list, expected)),
            View::Dict => subject.cast().ok().map(|dict| compare::dict(dict, expected)),
            View::Iterated => compare::set(subject, expected),
            View::Tuple | View::Registered | View::Subclasses => None,
        };
        if in_memory == Some(true) {
            // SAFETY: the subject has them now, and it is only with the GIL that any is borrowed.
            unsafe { self.hold_expected(check) };
            return true;
        }
        let mut rest = expected.iter();
        let is_next = |part: &Object<'py>| {
            self.held.extend(check.finds_borrowed.then(|| part.clone()));
            rest.next() == Some(&Address::of(part))
        };
        let is_each_expected = match check.test {
            // The dictionary may also have names that do not count.
            Test::Attributes { skipped, ignored, .. } => {
                subject.cast().is_ok_and(|dict| all_attributes(dict, skipped, checks.parts(ignored), is_next))
            }
            _ => in_memory.is_none() && view.all(subject, is_next),
        };
        is_each_expected && rest.len() == 0
    }

    /// # Safety
    /// See [the order](Pass#order).
    #[inline(never)]
    unsafe fn finds(
        &mut self,
        check: &Check,
        subject: &Object<'py>,
        probe: Probe<Address>,
        expected: Address,
    ) -> bool {
        // SAFETY: the key is owned by the guard or, by the caller's promise, held by this pass.
        let found = probe.map(|key| unsafe { key.bind(self.py) }).read(subject);
        let is_expected = Address::of_optional(found.as_ref()) == expected;
        if check.finds_borrowed {
            self.held.extend(found);
        }
        is_expected
    }

    /// # Safety
    /// If the check finds a borrowed object, all that it expects must be alive.
    #[inline]
    unsafe fn hold_expected(&mut self, check: &Check) {
        if check.finds_borrowed {
            let py = self.py;
            // SAFETY: the caller's promise.
            self.guard
                .checks
                .expected(check.test)
                .for_each(|it| self.held.push(unsafe { it.bind(py) }.to_owned()));
        }
    }
}
