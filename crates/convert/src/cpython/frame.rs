//! What the runtime keeps for one call of a converted function.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use livescope_anno::NodeId;
use livescope_runtime::{Lock, function};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::jumps::Jumps;

/// The variables of one call of a converted function, and its pending jumps.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Frame {
    /// A lambda that mentions the variables, and so has their cells and the globals.
    capture: Py<PyFunction>,
    jumps: Lock<Jumps>,
    /// Lets the direct form go on without taking the lock.
    has_pending_jump: AtomicBool,
    /// The jumps that wait for the `finally` block of each `try`.
    suspended: Lock<Vec<(NodeId, Jumps)>>,
    /// How many of the following `elif`s, `else`s or segments the direct form must skip, since they were staged.
    staged_clauses: AtomicUsize,
}

#[pymethods]
impl Frame {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.capture)
    }
}

impl Frame {
    pub fn new(capture: Bound<'_, PyFunction>) -> Self {
        Self {
            capture: capture.unbind(),
            jumps: Lock::default(),
            has_pending_jump: AtomicBool::new(false),
            suspended: Lock::default(),
            staged_clauses: AtomicUsize::new(0),
        }
    }

    pub fn globals<'py>(&self, py: Python<'py>) -> Object<'py> {
        function::globals(self.capture.bind(py))
    }

    pub fn cell<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        let capture = self.capture.bind(py);
        // CPython sorts free variables by name.
        let compare =
            |it: &Object<'_>| it.cast::<PyString>().ok().and_then(|it| it.to_str().ok()).cmp(&Some(name));
        let index = function::code(capture)?.free_variables().binary_search_by(compare).ok();
        let cell = function::closure(capture).zip(index).map(|(cells, index)| cells.get_item(index));
        cell.unwrap_or_else(|| {
            Err(PyRuntimeError::new_err(format!("converted code has no cell for '{name}'")))
        })
    }

    #[inline]
    pub fn has_pending_jump(&self) -> bool {
        self.has_pending_jump.load(Ordering::Relaxed)
    }

    pub fn jumps(&self, py: Python<'_>) -> Jumps {
        self.jumps.with(py, |jumps| jumps.clone())
    }

    /// Returns the jumps that it had.
    pub fn set_jumps(&self, py: Python<'_>, jumps: Jumps) -> Jumps {
        self.has_pending_jump.store(jumps.is_pending(), Ordering::Relaxed);
        self.jumps.with(py, |own| std::mem::replace(own, jumps))
    }

    /// Sets the pending jumps aside, so that a `finally` block runs on every path.
    pub fn suspend_jumps(&self, py: Python<'_>, statement: NodeId) {
        // There is an old entry if the block was last left by a jump or an exception.
        drop(self.take_suspended(py, statement));
        if self.has_pending_jump() {
            let jumps = self.set_jumps(py, Jumps::default());
            self.suspended.with(py, |all| all.push((statement, jumps)));
        }
    }

    pub fn resume_jumps(&self, py: Python<'_>, statement: NodeId) {
        if let Some(jumps) = self.take_suspended(py, statement) {
            self.set_jumps(py, jumps);
        }
    }

    pub fn skip_clauses(&self, count: usize) {
        self.staged_clauses.store(count, Ordering::Relaxed);
    }

    /// Whether the next `elif`, `else` or segment is still to run.
    #[inline]
    pub fn runs_clause(&self) -> bool {
        let count = self.staged_clauses.load(Ordering::Relaxed);
        self.staged_clauses.store(count.saturating_sub(1), Ordering::Relaxed);
        count == 0
    }

    fn take_suspended(&self, py: Python<'_>, statement: NodeId) -> Option<Jumps> {
        self.suspended.with(py, |all| Some(all.swap_remove(all.iter().position(|it| it.0 == statement)?).1))
    }
}
