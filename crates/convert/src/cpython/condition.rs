//! The traced conditions under which staged code runs.
//!
//! A back end may run both branches, as JAX does under `vmap`. A loop in the branch that was not taken might then
//! never end, so its test includes these conditions. They travel with the runtime from caller to callee, and not in
//! a global: a library in between may cache what it traces.

use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use livescope_anno::NodeId;
use pyo3::prelude::*;

use super::backend::boolean;
use super::{Backend, Object, Site};

pub(super) struct Condition {
    /// The statement or expression that tests it.
    pub node: NodeId,
    value: Py<PyAny>,
    /// The truth that `value` has in this branch.
    truth: bool,
    outer: Option<Arc<Self>>,
    /// How many conditions there are, from the innermost loop of unknown length inwards.
    pub depth: usize,
    /// A function that is defined in a branch keeps its runtime, and may be called after the branch has ended.
    is_active: AtomicBool,
}

impl Condition {
    pub fn new(node: NodeId, value: &Object<'_>, truth: bool, outer: Option<Arc<Self>>) -> Arc<Self> {
        let depth = outer.as_ref().map_or(0, |outer| outer.depth) + 1;
        Arc::new(Self {
            depth,
            node,
            value: value.clone().unbind(),
            truth,
            outer,
            is_active: AtomicBool::new(true),
        })
    }

    pub fn end(&self) {
        self.is_active.store(false, Ordering::Relaxed);
    }

    /// Whether this condition and all those around it hold.
    pub fn evaluate<'py>(
        &self,
        backend: &Bound<'py, Backend>,
        site: &Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        let mut all = boolean(backend.py(), true);
        for condition in
            successors(Some(self), |it| it.outer.as_deref()).filter(|it| it.is_active.load(Ordering::Relaxed))
        {
            let own = Backend::has_truth(backend, condition.value.bind(backend.py()), condition.truth, site)?;
            all = Backend::both(backend, &own, all, site)?;
        }
        Ok(all)
    }
}
