//! The results that `functools.lru_cache` holds.
//!
//! ```python
//! @functools.cache
//! def settings(): return SimpleNamespace(n=1)
//! settings().n = 2
//! ```
//!
//! A result follows from the function, which is keyed, so filling the cache is no change. Changing a result in place
//! is one, so each result that differs from its [baseline](super::super::baselines) is keyed with its arguments.

use std::sync::Arc;

use livescope_guard::{Guard, Recheck};
use livescope_rules::memoized::{self, Counts, HeldResult};
use livescope_runtime::{Lock, class};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};

use crate::cpython::baselines::{Baselines, MAX_WATCHED_RESULTS};
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};
use crate::cpython::walk::Walk;
use crate::cpython::{Object, Role};

pub(super) fn changed_results<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    wrapper: &Object<'py>,
) -> PyResult<()> {
    // A compiler's memo is its scratch.
    if reader.role == Some(Role::Compiler) || reader.options.without_memoized_results {
        return Ok(());
    }
    let (counts, needs_fresh) = (memoized::counts(wrapper)?, reader.options.observed);
    let mut changed = Vec::new();
    if counts.size <= MAX_WATCHED_RESULTS {
        reader.has_memoizer = true;
        let found = Baselines::of(wrapper)?.compare(
            reader.py,
            memoized::mutable_entries(wrapper)?,
            counts,
            needs_fresh,
        )?;
        if let Some(result) = found.opaque {
            let class = class::qualname(&result.get_type());
            sink.cannot_watch(format!("a result of type {class} that its cache holds"));
        }
        changed = found.changed;
    } else if !memoized::mutable_entries(wrapper)?.is_empty() {
        sink.cannot_watch(format!("the results that its cache holds, which are over {MAX_WATCHED_RESULTS}"));
    }
    reader.recheck_with(wrapper, |_| {
        Ok(Box::new(SameResults {
            changed: changed.iter().map(|entry| entry.result.clone().unbind()).collect(),
            needs_fresh,
            was_filled: counts.size > 0,
            last: Lock::new(LastCheck { counts, results: None }),
        }))
    })?;
    if !changed.is_empty() {
        let pair =
            |HeldResult { arguments, result }| Ok(PyTuple::new(reader.py, [arguments, result])?.into_any());
        let pairs = changed.into_iter().map(pair).collect::<PyResult<Vec<_>>>()?;
        sink.note_unnamed_parts(pairs.len());
        sink.link(Task::Members(pairs.into()));
    }
    Ok(())
}

/// Checks that no other results have changed. Those that had are keyed, so the guard watches their insides anyway.
struct SameResults {
    changed: Vec<Py<PyAny>>,
    needs_fresh: bool,
    /// The cache may hold results from other values. Clearing it is then the user's way to say so.
    was_filled: bool,
    last: Lock<LastCheck>,
}

#[derive(Clone)]
struct LastCheck {
    counts: Counts,
    /// A guard of the mutable results, which spares their checksums while the cache gains none.
    results: Option<Arc<Guard>>,
}

impl Recheck for SameResults {
    fn holds(&self, wrapper: &Object<'_>) -> PyResult<bool> {
        let py = wrapper.py();
        let (counts, last) = (memoized::counts(wrapper)?, self.last.with(py, |last| last.clone()));
        let is_cleared = counts.is_cleared_since(last.counts);
        if is_cleared && self.was_filled {
            return Ok(false);
        }
        let mut results = last.results.filter(|_| !is_cleared && counts.misses == last.counts.misses);
        if counts.size > MAX_WATCHED_RESULTS {
            results = None;
        } else if !results.as_ref().map_or(Ok(false), |guard| guard.holds(py))? {
            let entries = memoized::mutable_entries(wrapper)?;
            results = Some(Arc::new(Walk::guard_of_data(
                PyTuple::new(py, entries.iter().map(|it| &it.result))?.as_any(),
            )?));
            let changed = Baselines::of(wrapper)?.compare(py, entries, counts, self.needs_fresh)?.changed;
            let is_known = |entry: &HeldResult<'_>| self.changed.iter().any(|known| known.is(&entry.result));
            if changed.len() != self.changed.len() || !changed.iter().all(is_known) {
                return Ok(false);
            }
        }
        drop(self.last.with(py, |last| std::mem::replace(last, LastCheck { counts, results })));
        Ok(counts.size <= MAX_WATCHED_RESULTS || self.changed.is_empty())
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.changed.iter().try_for_each(|result| visit.call(result))?;
        self.last.traverse(visit, |last, visit| last.results.as_ref().map_or(Ok(()), |it| it.traverse(visit)))
    }
}
