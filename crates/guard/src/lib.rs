//! Whether everything that a walk read is still as it was.
//!
//! ```python
//! SCALE, WEIGHTS = 2, [1, 2]
//! def kernel(i): return SCALE * WEIGHTS[i]
//! ```
//!
//! A guard is a list of *checks*, each about one *subject*. Here there are three: the function's code and defaults, two
//! entries of the globals, and the items of the list. A *pass* goes over the checks once. A check can succeed in three
//! ways, from slowest to quickest:
//!
//! 1. It *compares* addresses with those that were recorded.
//! 2. The subject's *version* is what it was when the check last succeeded.
//! 3. The check is *watched*: CPython would have reported a change to the subject, and has not.
//!
//! A check that is not watched is *polled*: every pass looks at it. Nothing reports a change to a list, so that check
//! always is. A *weak* guard keeps neither its target nor anything that may lead back to it alive.
//!
//! | module | its job |
//! | --- | --- |
//! | `probe` | the ways of reading an object, for the walk and the guard alike |
//! | `recorder` | turns what a walk reads into checks |
//! | `retention` | decides which objects the guard owns |
//! | `check` | runs one check |
//! | `contents`, `memory` | checks of what changes in place, such as an array |
//! | `schedule` | decides which checks are watched, and makes a pass |
//! | `fields` | a quicker form of most polled checks |
//! | `compiler` | a guard that tells a compiler's settings from its scratch |

#![cfg(feature = "python")]

mod check;
mod compiler;
mod contents;
mod fields;
mod memory;
mod observer;
mod probe;
mod recorder;
mod retention;
mod schedule;
mod skipped;

use std::sync::atomic::AtomicBool;

use livescope_runtime::{Address, Once};
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

use check::Checks;
pub use compiler::{CompilerGuard, CompilerRun};
use contents::ContentCheck;
pub use contents::Recheck;
pub use probe::{Probe, View};
pub use recorder::Recorder;
use schedule::Schedule;
pub use skipped::SkippedNames;

/// Each address in the checks is that of an object that is *owned*, *weakly held* or *borrowed*: see `retention`.
pub struct Guard {
    checks: Checks,
    contents: Vec<ContentCheck>,
    is_blind: bool,
    warns_if_slow: bool,
    owned: Vec<Py<PyAny>>,
    /// The target and its receiver come first.
    weakly_held: Vec<(Address, Py<PyWeakrefReference>)>,
    target_count: usize,
    has_passed: AtomicBool,
    schedule: Once<Schedule>,
}

impl Guard {
    /// Whether it never holds, because the walk met something that it could not see into.
    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.owned.iter().try_for_each(|object| visit.call(object))?;
        self.contents.iter().try_for_each(|check| check.test.traverse(visit))?;
        self.weakly_held.iter().try_for_each(|(_, reference)| visit.call(reference))
    }
}
