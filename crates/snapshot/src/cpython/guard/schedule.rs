//! Which checks are watched and which are polled, and the order in which a run takes them.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashSet;
use livescope_runtime::descriptor::Native;
use livescope_runtime::watch::{Subject, Subscriber};
use livescope_runtime::{Address, class, function};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Guard;
use super::check::{Run, Test};
use super::probe::{Probe, View};

/// Watching any function costs the whole program a little, so up to this many are polled instead.
const MOST_POLLED_FUNCTIONS: usize = 16;

pub(super) struct Schedule {
    /// Indices of checks, in order. Each check that finds a borrowed object is among them.
    polled: Box<[u32]>,
    /// Indices of the target, and of the other weakly held objects that the polled checks name.
    /// While a watched check is confirmed, its subject still holds what it expects, so that is alive.
    needed_by_polled: Box<[u32]>,
    /// The check of each of the subscriber's tokens.
    watched: Box<[u32]>,
    subscriber: Subscriber,
}

impl Guard {
    /// Whether every check passes, and the target is alive.
    #[inline]
    pub fn holds(&self, py: Python<'_>) -> bool {
        let Some(schedule) = self.schedule.get(py) else { return self.run_every_check(py) };
        let mut run = Run::new(py, self);
        // SAFETY: the run first holds what the polled checks name, and then takes them in order.
        schedule.needed_by_polled.iter().all(|&index| run.hold_weakly_held(index as usize))
            && schedule.polled.iter().all(|&index| unsafe { run.passes(&self.checks.list[index as usize]) })
            // SAFETY: every polled check has passed.
            && (schedule.subscriber.is_quiet() || unsafe { schedule.confirm_watched(self, &mut run) })
    }

    /// Many guards are asked once or never, so nothing is watched until one has passed twice.
    #[cold]
    fn run_every_check(&self, py: Python<'_>) -> bool {
        let mut run = Run::new(py, self);
        // SAFETY: the run first holds all that is weakly held, and then takes the checks in order.
        if !(run.hold_all_weakly_held() && self.checks.list.iter().all(|check| unsafe { run.passes(check) }))
        {
            return false;
        }
        // SAFETY: every check has passed.
        !self.has_passed.swap(true, Relaxed)
            || unsafe {
                self.schedule.get_or_init(py, || Schedule::new(self, &run)).confirm_watched(self, &mut run)
            }
    }
}

impl Schedule {
    /// # Safety
    /// Every check must have passed in `run`.
    unsafe fn new(guard: &Guard, run: &Run<'_, '_>) -> Self {
        let checks = &guard.checks;
        let functions = checks.list.iter().filter(|check| matches!(check.test, Test::Function(_))).count();
        let (watched, polled): (Vec<u32>, Vec<u32>) = (0..checks.list.len() as u32).partition(|&index| {
            let check = &checks.list[index as usize];
            // SAFETY: the caller's promise.
            let (subject, keys) = unsafe { run.objects_of(index as usize) };
            !check.finds_borrowed
                && watch_subject(check.test, &subject, &keys)
                    .filter(|it| functions > MOST_POLLED_FUNCTIONS || !matches!(it, Subject::Function(_)))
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
        let is_needed = |&index: &u32| !unneeded.contains(&guard.weakly_held[index as usize].0);
        Self {
            polled: polled.into(),
            needed_by_polled: (0..guard.weakly_held.len() as u32).filter(is_needed).collect(),
            subscriber: Subscriber::new(run.py, watched.len() as u32),
            watched: watched.into(),
        }
    }

    /// Runs the watched checks whose subjects have changed, and has those watched again.
    ///
    /// # Safety
    /// Every polled check must have passed in `run`.
    #[cold]
    unsafe fn confirm_watched(&self, guard: &Guard, run: &mut Run<'_, '_>) -> bool {
        run.hold_all_weakly_held()
            && self.subscriber.unconfirmed(run.py).into_iter().all(|token| {
                let index = self.watched[token as usize] as usize;
                let check = &guard.checks.list[index];
                // SAFETY: the run holds all that is weakly held and, by the caller's promise, all that is borrowed.
                let ((subject, keys), mut compare) = unsafe { (run.objects_of(index), || run.passes(check)) };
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
        Test::One(..) | Test::All(..) => return None,
    })
}
