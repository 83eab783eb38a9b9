//! Checks of what can change with no new object taking its place, such as the items of an array.
//!
//! They are the slowest checks, so a pass takes them last.
#![allow(unsafe_code, reason = "a guard reads objects that it knows only by address")]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use livescope_runtime::{Address, class, enter, unless_raised, warn_user};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{PyTraverseError, PyVisit};

use crate::Guard;
use crate::check::{Pass, Test};

/// Comparing contents for longer than this on every pass earns a warning.
const SLOW: Duration = Duration::from_millis(1);

/// A check that is run on every pass, and may run Python code.
pub trait Recheck: Send + Sync + 'static {
    /// Whether the subject is as it was. An ordinary exception counts as false.
    fn holds(&self, subject: &Bound<'_, PyAny>) -> PyResult<bool>;

    /// Shows the collector the objects held.
    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError>;
}

pub(super) struct ContentCheck {
    pub subject: Address,
    pub test: Box<dyn Recheck>,
    /// Set once the subject turns out to be a compiler's [scratch](crate::CompilerGuard).
    pub is_dropped: AtomicBool,
}

impl ContentCheck {
    /// # Safety
    /// See [the order](Pass#order).
    #[inline]
    pub unsafe fn passes(&self, pass: &Pass<'_, '_>) -> PyResult<bool> {
        if self.is_dropped.load(Relaxed) {
            return Ok(true);
        }
        // SAFETY: it is owned by the guard or, by the caller's promise, held by the pass.
        match self.test.holds(&*unsafe { self.subject.bind(pass.py) }) {
            Ok(holds) => Ok(holds),
            error => unless_raised(pass.py, error).map(|_| false),
        }
    }
}

impl Guard {
    /// # Safety
    /// Every other check must have passed in `pass`.
    #[inline(never)]
    pub(super) unsafe fn contents_hold(&self, pass: &Pass<'_, '_>) -> PyResult<bool> {
        enter()?;
        for check in &self.contents {
            // SAFETY: the caller's promise.
            if !unsafe { check.passes(pass) }? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The same for the first pass, which warns if it is slow.
    ///
    /// # Safety
    /// Every other check must have passed in `pass`, which holds all that is weakly held.
    pub(super) unsafe fn contents_hold_timed(&self, pass: &Pass<'_, '_>) -> PyResult<bool> {
        enter()?;
        let mut slowest = (Duration::ZERO, Address::NONE);
        // One slow try may be bad luck: a cold cache, an import, another process.
        for _ in 0..3 {
            let mut total = Duration::ZERO;
            slowest.0 = Duration::ZERO;
            for check in &self.contents {
                let start = Instant::now();
                // SAFETY: the caller's promise.
                if !unsafe { check.passes(pass) }? {
                    return Ok(false);
                }
                let time = start.elapsed();
                total += time;
                if time >= slowest.0 {
                    slowest = (time, check.subject);
                }
            }
            if total <= SLOW {
                return Ok(true);
            }
        }
        // SAFETY: the caller's promise.
        let what = unsafe { self.describe(pass, slowest.1) };
        let message = format!(
            "livescope compares the contents of {what} on every check, which takes over a millisecond. To avoid that, \
             make it read-only (for a NumPy array, `array.flags.writeable = False`), leave it out with ignore=, or \
             give its class a quick stand-in with hashers="
        );
        warn_user(pass.py, &message).map(|()| true)
    }

    /// `'WEIGHTS' (of type ndarray)`, with the name under which some check finds the object, if there is one.
    ///
    /// # Safety
    /// As for [`contents_hold_timed`](Self::contents_hold_timed).
    unsafe fn describe(&self, pass: &Pass<'_, '_>, subject: Address) -> String {
        let checks = &self.checks;
        let in_attributes = checks.list.iter().filter_map(|check| match check.test {
            Test::Attributes { expected, .. } => Some(checks.parts(expected)),
            _ => None,
        });
        let in_attributes = in_attributes.flat_map(|parts| parts.chunks_exact(2)).map(|it| (it[0], it[1]));
        let mut pairs = checks.lookups.iter().flatten().copied().chain(in_attributes);
        let key = pairs.find(|&(_, value)| value == subject).map(|(key, _)| key);
        // SAFETY: each is owned by the guard or, by the caller's promise, held by the pass.
        let (subject, key) = unsafe { (subject.bind(pass.py), key.map(|key| key.bind(pass.py))) };
        let class = class::qualname(&subject.get_type());
        match key.as_ref().and_then(|key| key.cast_exact::<PyString>().ok()) {
            Some(name) => format!("{:?} (of type {class})", name.to_string_lossy()),
            None => format!("an object of type {class}"),
        }
    }
}
