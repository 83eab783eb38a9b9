//! What each mutable result of an `lru_cache` was like when it was first seen.
//!
//! A stored result outlives the process, so `Memory` needs more: that no code can have changed the result before.
//! A baseline is *fresh* if it was taken during or at the end of the observed run that made the result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use ahash::AHashMap;
use livescope_cache::cpython::WeakMap;
use livescope_digest::Fingerprint;
use livescope_rules::memoized::{self, Counts, HeldResult};
use livescope_runtime::Lock;
use pyo3::prelude::*;

use super::walk::Walk;
use super::{Object, Options};

/// Each fill makes a guard look at every result again, so a larger cache is listed as unwatched.
pub(super) const MAX_WATCHED_RESULTS: u64 = 256;

static BY_WRAPPER: WeakMap<Arc<Baselines>> = WeakMap::new();

/// Those of one wrapper. It holds no result, since that could keep the wrapper alive.
#[derive(Default)]
pub(super) struct Baselines {
    seen: Lock<Seen>,
    /// How many observed runs that reach the wrapper are open.
    open_runs: AtomicUsize,
    /// Whether code has been seen to change a result, which it may do before any baseline can be taken.
    is_written: AtomicBool,
}

#[derive(Clone, Default)]
struct Seen {
    counts: Counts,
    /// By the hash of the arguments and the address of the result, since either alone may be used again.
    results: AHashMap<(isize, usize), Baseline>,
}

#[derive(Clone, Copy)]
struct Baseline {
    checksum: Fingerprint,
    is_fresh: bool,
}

#[derive(Default)]
pub(super) struct Findings<'py> {
    pub changed: Vec<HeldResult<'py>>,
    /// A result that no checksum can cover, such as a connection.
    pub opaque: Option<Object<'py>>,
}

impl Baselines {
    pub fn of(wrapper: &Object<'_>) -> PyResult<Arc<Self>> {
        BY_WRAPPER.get(wrapper).map_or_else(|| BY_WRAPPER.insert(wrapper, Arc::default()), Ok)
    }

    pub fn note_write(&self) {
        self.is_written.store(true, SeqCst);
    }

    /// Compares each result with its baseline, and gives new results theirs.
    pub fn compare<'py>(
        &self,
        py: Python<'py>,
        entries: Vec<HeldResult<'py>>,
        counts: Counts,
        needs_fresh: bool,
    ) -> PyResult<Findings<'py>> {
        let mut findings = Findings::default();
        let is_fresh = self.open_runs.load(SeqCst) > 0 && !self.is_written.load(SeqCst);
        let old =
            Some(self.seen.with(py, |seen| seen.clone())).filter(|old| !counts.is_cleared_since(old.counts));
        let (mut new, options) = (Seen { counts, ..Seen::default() }, Options::for_data());
        for entry in entries {
            let checksum = Walk::checksum(&entry.result, &options)?;
            if checksum.is_partial {
                findings.opaque = Some(entry.result);
                continue;
            }
            let identity = (entry.arguments.hash()?, entry.result.as_ptr().addr());
            let known = old.as_ref().and_then(|old| old.results.get(&identity).copied());
            let baseline = known.unwrap_or(Baseline { checksum: checksum.digest, is_fresh });
            new.results.insert(identity, baseline);
            if baseline.checksum != checksum.digest || needs_fresh && !baseline.is_fresh {
                findings.changed.push(entry);
            }
        }
        self.seen.with(py, |seen| *seen = new);
        Ok(findings)
    }
}

/// An observed run that reaches an `lru_cache`. Under [`Options::observed`], each mutable result that no such run has
/// made is keyed. Take the run's key first, and drop this when the run is over.
pub struct MemoizingRun {
    wrapper: Py<PyAny>,
    baselines: Arc<Baselines>,
}

impl MemoizingRun {
    /// The run is about to start.
    pub fn begin(wrapper: &Object<'_>) -> PyResult<Self> {
        let baselines = Baselines::of(wrapper)?;
        baselines.open_runs.fetch_add(1, SeqCst);
        Ok(Self { wrapper: wrapper.clone().unbind(), baselines })
    }

    /// Takes the baselines of the results that the run has made.
    pub fn finish(self, py: Python<'_>) -> PyResult<()> {
        let wrapper = self.wrapper.bind(py);
        let counts = memoized::counts(wrapper)?;
        if counts.size <= MAX_WATCHED_RESULTS {
            self.baselines.compare(py, memoized::mutable_entries(wrapper)?, counts, false)?;
        }
        Ok(())
    }
}

impl Drop for MemoizingRun {
    fn drop(&mut self) {
        self.baselines.open_runs.fetch_sub(1, SeqCst);
    }
}
