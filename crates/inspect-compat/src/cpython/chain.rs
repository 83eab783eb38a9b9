//! Detecting cyclic or endless chains of wrappers.

use livescope_runtime::Exception;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Code that makes a new wrapper at each step has no cycle to detect, so the length is limited too.
const MAX_LAYERS: usize = 10_000;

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
        if self.steps > MAX_LAYERS {
            let message = format!("the callable has more than {MAX_LAYERS} layers of wrappers");
            return Err(Exception::LimitExceeded.new_err(object.py(), message));
        }
        if self.steps.is_power_of_two() {
            self.remembered = Some(object.clone());
        }
        Ok(())
    }

    /// Resets the check after backtracking, when meeting an object again is not a cycle.
    pub fn reset(&mut self) {
        self.remembered = None;
    }
}
