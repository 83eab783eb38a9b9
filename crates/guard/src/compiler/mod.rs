//! A guard for a compiler, which tells its settings from its scratch.
//!
//! ```python
//! LEVEL, MEMO, count = 1, {}, 0
//! def compile(fn):
//!     global count
//!     count += 1
//!     return MEMO.setdefault(fn, lower(fn, LEVEL, name=f"kernel{count}"))
//! ```
//!
//! A *run* is one call of the compiler. *Scratch* is whatever differs after a run. A container such as `MEMO` is no
//! longer guarded from then on. A binding such as `count` is expected to keep its new value until the next run, so a
//! setting that the compiler fills in on first use is still guarded.
//!
//! Compilers may share scratch, so each run's changes go into one log. A guard that fails looks there before it
//! gives up.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

mod log;
mod revision;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashSet;
use livescope_runtime::{Address, Lock};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{PyTraverseError, PyVisit};

use crate::check::{Pass, Test};
use crate::{Guard, Probe, Recorder, View};
use log::{Change, ScratchLog};
use revision::Revision;

static LOG: Lock<ScratchLog> = Lock::new(ScratchLog::new());

/// The runs in progress, each with its process: a forked child does not finish those of other threads.
static RUNNING: Lock<Vec<(Arc<State>, u32)>> = Lock::new(Vec::new());

/// A guard that stays current when a compiler changes its own counters and memos.
pub struct CompilerGuard(Arc<State>);

struct State {
    /// Replaced whenever scratch has changed. It has no checks of contents.
    identities: Lock<Arc<Guard>>,
    /// The checks of contents. It also owns every subject, so that their addresses in the log stay valid.
    contents: Guard,
    /// The log's time when `identities` was made.
    revised_at: AtomicU64,
}

/// One call of the compiler, in progress.
pub struct CompilerRun<'a, 'py> {
    py: Python<'py>,
    state: &'a Arc<State>,
    /// What other runs in progress had changed when it began. They may yet change it back.
    inherited: AHashSet<Change>,
}

impl CompilerGuard {
    /// `guard` must be new, and must not be a weak one.
    pub fn new(py: Python<'_>, mut guard: Guard) -> Self {
        assert!(
            !guard.checks.list.iter().any(|check| check.finds_borrowed),
            "a compiler's guard is not weak"
        );
        let mut contents = Recorder::new(true, false).finish(&[]);
        contents.warns_if_slow = guard.warns_if_slow;
        let mut pass = Pass::new(py, &guard);
        if pass.hold_all_weakly_held() {
            let subjects = guard.checks.list.iter().map(|check| check.subject);
            let subjects: AHashSet<_> = subjects.chain(guard.contents.iter().map(|it| it.subject)).collect();
            // SAFETY: each is owned by the guard or held by the pass.
            contents.owned = subjects.iter().map(|it| unsafe { it.bind(py) }.to_owned().unbind()).collect();
            drop(pass);
            contents.contents = std::mem::take(&mut guard.contents);
        } else {
            drop(pass);
        }
        let now = LOG.with(py, |log| log.add_subjects(contents.owned.iter().map(|it| it.as_ptr().into())));
        Self(Arc::new(State { identities: Lock::new(Arc::new(guard)), contents, revised_at: now.into() }))
    }

    /// Whether nothing has changed, not even scratch. If that is false, ask [`settings_hold`](Self::settings_hold).
    #[inline]
    pub fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.holds_at_a_glance(py) || self.0.holds(py)?)
    }

    /// As [`Guard::holds_at_a_glance`].
    #[inline(always)]
    pub fn holds_at_a_glance(&self, py: Python<'_>) -> bool {
        self.0.contents.contents.is_empty() && self.0.identities.with(py, |guard| guard.holds_at_a_glance(py))
    }

    /// Whether every change was made by a run of this compiler or of another.
    pub fn settings_hold(&self, py: Python<'_>) -> PyResult<bool> {
        if self.holds(py)? {
            return Ok(true);
        }
        let process = std::process::id();
        let running: Vec<_> =
            RUNNING.with(py, |all| all.iter().filter(|it| it.1 == process).map(|it| it.0.clone()).collect());
        if running.iter().any(|state| Arc::ptr_eq(state, &self.0)) {
            return Ok(true);
        }
        let since = self.0.revised_at.load(Relaxed);
        let Some(revision) = Revision::of(py, &self.0)? else { return Ok(false) };
        let mut unexplained = revision.changes.clone();
        LOG.with(py, |log| unexplained.retain(|change| !log.explains(change, since)));
        if unexplained.is_empty() {
            revision.apply(&self.0);
            return Ok(true);
        }
        for state in running {
            let in_progress: AHashSet<_> =
                Revision::of(py, &state)?.into_iter().flat_map(|it| it.changes).collect();
            unexplained.retain(|change| !in_progress.contains(change));
        }
        // A run that ended meanwhile has moved its changes to the log.
        Ok(LOG.with(py, |log| unexplained.iter().all(|change| log.explains(change, since))))
    }

    /// Call it just before the compiler, once the [settings hold](Self::settings_hold).
    pub fn start_run<'py>(&self, py: Python<'py>) -> PyResult<CompilerRun<'_, 'py>> {
        let revision = if self.holds(py)? { None } else { Revision::of(py, &self.0)? };
        let inherited = revision.into_iter().flat_map(|revision| revision.changes).collect();
        RUNNING.with(py, |all| all.push((self.0.clone(), std::process::id())));
        Ok(CompilerRun { py, state: &self.0, inherited })
    }

    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.contents.traverse(visit)?;
        self.0.identities.traverse(visit, |guard, visit| guard.traverse(visit))
    }
}

impl State {
    fn identities(&self, py: Python<'_>) -> Arc<Guard> {
        self.identities.with(py, |guard| guard.clone())
    }

    #[inline(never)]
    fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.identities(py).holds(py)? && self.contents.holds(py)?)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let subjects = self.contents.owned.iter().map(|subject| subject.as_ptr().into());
        Python::try_attach(|py| LOG.with(py, |log| log.remove_subjects(subjects)));
    }
}

impl CompilerRun<'_, '_> {
    /// Takes what has changed for scratch. Call it just after the compiler, even if that raised.
    pub fn finish(self) -> PyResult<()> {
        if self.state.holds(self.py)? {
            return Ok(());
        }
        let Some(mut revision) = Revision::of(self.py, self.state)? else { return Ok(()) };
        let (inherited, own): (Vec<_>, Vec<_>) =
            revision.changes.iter().partition(|it| self.inherited.contains(it));
        revision.time = LOG.with(self.py, |log| log.record(own));
        if inherited.is_empty() {
            revision.apply(self.state);
        }
        Ok(())
    }
}

impl Drop for CompilerRun<'_, '_> {
    fn drop(&mut self) {
        RUNNING.with(self.py, |all| {
            let index = all.iter().rposition(|(state, _)| Arc::ptr_eq(state, self.state));
            index.map(|index| all.remove(index))
        });
    }
}

impl<'py> Recorder<'py> {
    /// For a [`CompilerGuard`]: containers that are known to be scratch read as empty, so that a walk does not enter
    /// all that a memo holds.
    pub fn skip_scratch(&mut self) {
        self.skips_scratch = true;
    }

    /// `None` unless the container is scratch. A dictionary still gives the plain values that it has under names.
    pub(super) fn settings_in_scratch(
        &mut self,
        subject: &Bound<'py, PyAny>,
        view: View,
    ) -> Option<Vec<Bound<'py, PyAny>>> {
        if !self.is_on || !LOG.with(subject.py(), |log| log.is_scratch_container(Address::of(subject))) {
            return None;
        }
        // With any check at all, the new guard keeps the subject in the log.
        let class = self.keep(&subject.get_type());
        self.add(subject, Test::One(Probe::Class, class));
        let mut parts = Vec::new();
        if let (View::Dict, Ok(dict)) = (view, subject.cast()) {
            for (key, value) in livescope_runtime::dict::entries(dict) {
                if key.is_exact_instance_of::<PyString>()
                    && !livescope_runtime::object::is_collectable(&value)
                {
                    let found = self.one(subject, Probe::Entry(&key));
                    parts.extend(found.into_iter().flat_map(|value| [key.clone(), value]));
                }
            }
        }
        Some(parts)
    }
}
