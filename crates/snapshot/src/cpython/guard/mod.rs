//! Whether everything that a walk read is still the very object that it saw.
//!
//! ```python
//! SCALE, WEIGHTS = 2, [1, 2]
//! def kernel(i): return SCALE * WEIGHTS[i]
//! ```
//!
//! A guard is a list of *checks*, each about one *subject*. Here there are three: the function's code and defaults, two
//! entries of the globals, and the items of the list. A check can pass in three ways, from dearest to cheapest:
//!
//! 1. It *compares* addresses with those that were recorded.
//! 2. The subject's *version* is what it was when the check last passed.
//! 3. The check is *watched*: CPython would have reported a change to the subject, and has not.
//!
//! A check that is not watched is *polled*: it is looked at in every run. Nothing reports a change to a list, so that
//! check always is. A *weak* guard also keeps neither its target nor anything that may lead back to it alive.
//!
//! | module | its job |
//! | --- | --- |
//! | [`probe`] | the ways of reading an object, for the walk and the guard alike |
//! | [`recorder`] | turns what a walk reads into checks |
//! | [`retention`] | decides which objects the guard owns |
//! | [`check`] | runs one check |
//! | [`schedule`] | decides which checks are watched, and runs the guard |
//! | [`maker`] | hands guards to `cached` and `Dispatcher` |

mod check;
mod maker;
mod probe;
mod recorder;
mod retention;
mod schedule;

use std::sync::atomic::AtomicBool;

use livescope_runtime::Once;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

use check::Checks;
pub(crate) use livescope_runtime::Address;
pub(crate) use livescope_runtime::object::instance_dict;
pub(crate) use probe::{Probe, View};
pub(crate) use recorder::Recorder;
use schedule::Schedule;

/// Each address in the checks is that of an object that is *owned*, *weakly held* or *borrowed*: see [`retention`].
pub(crate) struct Guard {
    checks: Checks,
    owned: Vec<Py<PyAny>>,
    /// The target and its receiver come first.
    weakly_held: Vec<(Address, Py<PyWeakrefReference>)>,
    target_count: usize,
    has_passed: AtomicBool,
    schedule: Once<Schedule>,
}

impl Guard {
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.owned.iter().try_for_each(|object| visit.call(object))?;
        self.weakly_held.iter().try_for_each(|(_, reference)| visit.call(reference))
    }
}
