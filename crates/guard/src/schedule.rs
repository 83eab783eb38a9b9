//! Which checks are watched and which are polled, and the order in which a pass takes them.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashSet;
use livescope_runtime::descriptor::Native;
use livescope_runtime::watch::{Subject, Subscriber};
use livescope_runtime::{Address, class, function};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Guard;
use super::check::{Pass, Test};
use super::fields::Fields;
use super::probe::{Probe, View};

/// Watching any function costs the whole program a little, so up to this many are polled instead.
const MAX_POLLED_FUNCTIONS: usize = 16;

pub(super) struct Schedule {
    /// Indices of checks, in order. Each check that finds a borrowed object is among them.
    polled: Box<[u32]>,
    /// They stand for most of the polled checks.
    fields: Fields,
    /// The polled checks that they do not stand for.
    beyond_fields: Box<[u32]>,
    /// Whether the fields and the watchers cover the whole guard.
    needs_no_pass: bool,
    /// Indices of the target, and of the other weakly held objects that the polled checks name.
    /// While a watched check is confirmed, its subject still holds what it expects, so that is alive.
    needed_by_polled: Box<[u32]>,
    /// The check of each of the subscriber's tokens.
    watched: Box<[u32]>,
    subscriber: Subscriber,
}

impl Guard {
    /// Whether every check passes, and the target is alive. An error is an interrupt, or a warning that was made one.
    #[inline]
    pub fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        match self.schedule.get(py) {
            Some(schedule) if schedule.fields.are_unchanged(py) => {
                if schedule.needs_no_pass && schedule.subscriber.is_quiet() {
                    return Ok(true);
                }
                self.run_scheduled(py, schedule, &schedule.beyond_fields)
            }
            Some(schedule) => {
                let holds = self.run_scheduled(py, schedule, &schedule.polled);
                schedule.fields.update_versions(&self.checks);
                holds
            }
            None => self.run_every_check(py),
        }
    }

    /// True only if it [holds](Self::holds); false says nothing. It only reads memory, so a lock may be held.
    #[inline(always)]
    pub fn holds_at_a_glance(&self, py: Python<'_>) -> bool {
        self.schedule.get(py).is_some_and(|schedule| {
            schedule.needs_no_pass && schedule.fields.are_unchanged(py) && schedule.subscriber.is_quiet()
        })
    }

    /// `polled` has each check that finds a borrowed object.
    #[inline(never)]
    fn run_scheduled(&self, py: Python<'_>, schedule: &Schedule, polled: &[u32]) -> PyResult<bool> {
        let mut pass = Pass::new(py, self);
        // SAFETY: the pass first holds what the polled checks name, and then takes them in order.
        let is_same = schedule.needed_by_polled.iter().all(|&index| pass.hold_weakly_held(index as usize))
            && polled.iter().all(|&index| unsafe { pass.passes(&self.checks.list[index as usize]) })
            // SAFETY: every polled check has passed.
            && (schedule.subscriber.is_quiet() || unsafe { schedule.confirm_watched(self, &mut pass) });
        // SAFETY: every other check has passed.
        if is_same && !self.contents.is_empty() { unsafe { self.contents_hold(&pass) } } else { Ok(is_same) }
    }

    /// Many guards are asked once or never, so nothing is watched until one has passed twice.
    #[cold]
    fn run_every_check(&self, py: Python<'_>) -> PyResult<bool> {
        let mut pass = Pass::new(py, self);
        if self.is_blind || !pass.hold_all_weakly_held() {
            return Ok(false);
        }
        // SAFETY: the pass holds all that is weakly held, and takes the checks in order.
        if !self.checks.list.iter().all(|check| unsafe { pass.passes(check) }) {
            return Ok(false);
        }
        // SAFETY: every check has passed, but for those of contents.
        unsafe {
            if !self.has_passed.swap(true, Relaxed) {
                return if self.warns_if_slow {
                    self.contents_hold_timed(&pass)
                } else {
                    self.contents_hold(&pass)
                };
            }
            let schedule = self.schedule.get_or_init(py, || Schedule::new(self, &pass));
            Ok(schedule.confirm_watched(self, &mut pass) && self.contents_hold(&pass)?)
        }
    }
}

impl Schedule {
    /// # Safety
    /// Every check must have passed in `pass`.
    unsafe fn new(guard: &Guard, pass: &Pass<'_, '_>) -> Self {
        let checks = &guard.checks;
        let functions = checks.list.iter().filter(|check| matches!(check.test, Test::Function(_))).count();
        let (watched, polled): (Vec<u32>, Vec<u32>) = (0..checks.list.len() as u32).partition(|&index| {
            let check = &checks.list[index as usize];
            // SAFETY: the caller's promise.
            let (subject, keys) = unsafe { pass.objects_of(index as usize) };
            !check.finds_borrowed
                && watch_subject(check.test, &subject, &keys)
                    .filter(|it| functions > MAX_POLLED_FUNCTIONS || !matches!(it, Subject::Function(_)))
                    .is_some_and(Subject::can_be_watched)
        });
        let mut unneeded: AHashSet<Address> =
            guard.weakly_held[guard.target_count..].iter().map(|it| it.0).collect();
        for check in polled.iter().map(|&index| &checks.list[index as usize]) {
            if unneeded.is_empty() {
                break;
            }
            let named =
                [check.subject].into_iter().chain(checks.keys(check.test)).chain(checks.expected(check.test));
            named.for_each(|address| _ = unneeded.remove(&address));
        }
        guard.contents.iter().for_each(|check| _ = unneeded.remove(&check.subject));
        let is_needed = |&index: &u32| !unneeded.contains(&guard.weakly_held[index as usize].0);
        let needed_by_polled: Box<[u32]> = (0..guard.weakly_held.len() as u32).filter(is_needed).collect();

        let mut fields = Fields::default();
        for (object, reference) in needed_by_polled.iter().map(|&index| &guard.weakly_held[index as usize]) {
            fields.add_referent(reference.bind(pass.py), *object);
        }
        let finders = checks.list.iter().filter(|check| check.finds_borrowed);
        let maybe_borrowed: AHashSet<Address> =
            finders.flat_map(|check| checks.expected(check.test)).collect();
        let mut beyond_fields = polled.clone();
        beyond_fields.retain(|&index| {
            let check = &checks.list[index as usize];
            if check.finds_borrowed || maybe_borrowed.contains(&check.subject) {
                return true;
            }
            // SAFETY: by the caller's promise the objects are alive. The subject is not borrowed, so it is owned or
            // is among `needed_by_polled`.
            unsafe {
                let (subject, keys) = pass.objects_of(index as usize);
                !fields.add(checks, index, &subject, &keys)
            }
        });
        fields.update_versions(checks);
        Self {
            polled: polled.into(),
            fields,
            needs_no_pass: !cfg!(Py_GIL_DISABLED) && beyond_fields.is_empty() && guard.contents.is_empty(),
            beyond_fields: beyond_fields.into(),
            needed_by_polled,
            subscriber: Subscriber::new(pass.py, watched.len() as u32),
            watched: watched.into(),
        }
    }

    /// Runs the watched checks whose subjects have changed, and has those watched again.
    ///
    /// # Safety
    /// Every polled check must have passed in `pass`.
    #[cold]
    unsafe fn confirm_watched(&self, guard: &Guard, pass: &mut Pass<'_, '_>) -> bool {
        pass.hold_all_weakly_held()
            && self.subscriber.unconfirmed(pass.py).into_iter().all(|token| {
                let index = self.watched[token as usize] as usize;
                let check = &guard.checks.list[index];
                // SAFETY: the pass holds all that is weakly held and, by the caller's promise, all that is borrowed.
                let ((subject, keys), mut compare) =
                    unsafe { (pass.objects_of(index), || pass.passes(check)) };
                match watch_subject(check.test, &subject, &keys) {
                    Some(subject) => self.subscriber.confirm(token, subject, compare),
                    None => compare(),
                }
            })
    }
}

/// What must stay unchanged for the test to go on passing, if that is something that can be watched.
fn watch_subject<'a, 'py>(
    test: Test,
    subject: &'a Bound<'py, PyAny>,
    keys: &'a [Bound<'py, PyAny>],
) -> Option<Subject<'a, 'py>> {
    let reads_field = |names: &[&str]| {
        let field = keys.first().and_then(Native::of).filter(|field| class::is_immutable(&field.class));
        field.is_some_and(|field| names.iter().any(|name| field.name == *name))
    };
    Some(match test {
        Test::All(View::Dict, _) | Test::Attributes { .. } => Subject::Dict(subject.cast().ok()?, None),
        Test::Entries(_) => Subject::Dict(subject.cast().ok()?, Some(keys)),
        Test::Members(_) => Subject::Class(subject.cast().ok()?),
        Test::One(Probe::Field(_), _)
            if subject.is_instance_of::<PyType>() && reads_field(&["__mro__", "__bases__"]) =>
        {
            Subject::Class(subject.cast().ok()?)
        }
        Test::One(Probe::Field(_), _) if reads_field(&function::FIELD_NAMES) => {
            Subject::Function(subject.cast().ok()?)
        }
        // From 3.14 on, annotations that could not be evaluated may yet be, and nothing reports that.
        Test::Function(_) => Subject::Function(
            subject
                .cast()
                .ok()
                .filter(|it| function::has_stored_annotations(it) || function::annotate(it).is_none())?,
        ),
        Test::One(Probe::InstanceDict | Probe::Defaults | Probe::KeywordDefaults | Probe::Annotations, _) => {
            Subject::Function(subject.cast().ok()?)
        }
        Test::One(..) | Test::Number(_) | Test::All(..) => return None,
    })
}
