//! Noticing that a chain of wrappers does not end.

use livescope_runtime::Exception;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Code that makes a new wrapper at each step never repeats one.
const MOST_LAYERS: usize = 10_000;

/// Brent's cycle check: each object is compared with the one at the last power of two.
/// It also refuses a chain that is too long.
#[derive(Default)]
pub(super) struct CycleCheck<'py> {
    steps: usize,
    remembered: Option<Bound<'py, PyAny>>,
}

impl<'py> CycleCheck<'py> {
    pub fn step(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        if self.remembered.as_ref().is_some_and(|remembered| remembered.is(object)) {
            return Err(PyValueError::new_err("the callable wraps itself: its wrappers form a cycle"));
        }
        self.steps += 1;
        if self.steps > MOST_LAYERS {
            let message = format!("the callable has more than {MOST_LAYERS} layers of wrappers");
            return Err(Exception::LimitExceeded.new_err(object.py(), message));
        }
        if self.steps.is_power_of_two() {
            self.remembered = Some(object.clone());
        }
        Ok(())
    }

    /// The caller has backed up, so it may rightly meet an object again.
    pub fn turn_back(&mut self) {
        self.remembered = None;
    }
}
