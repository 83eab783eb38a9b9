//! The results that `functools.lru_cache` holds.
//!
//! ```python
//! @functools.cache
//! def settings(): return SimpleNamespace(n=1)
//! settings().n = 2
//! ```
//!
//! A result follows from the function, which is keyed, so filling the cache is no change. Changing a result in place
//! is one. Each mutable result gets a checksum when it is first seen, and is keyed once it differs from that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ahash::AHashMap;
use livescope_cache::cpython::WeakMap;
use livescope_digest::Fingerprint;
use livescope_guard::Recheck;
use livescope_rules::memoized;
use livescope_runtime::class;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};

use crate::cpython::reader::Reader;
use crate::cpython::sink::Sink;
use crate::cpython::walk::Walk;
use crate::cpython::{Object, Options, Role};

/// A guard looks at every result on each check, so a larger cache is listed as unwatched.
const MAX_WATCHED_RESULTS: u64 = 256;

/// For each wrapper, by the address of the result. Holding the result itself would keep the wrapper alive.
static BASELINES: WeakMap<Arc<AHashMap<usize, Baseline>>> = WeakMap::new();

#[derive(Clone, Copy)]
struct Baseline {
    checksum: Fingerprint,
    /// It was taken at the end of the observed run that made the result, so no other code can have changed it before.
    is_fresh: bool,
}

#[derive(Default)]
struct Findings<'py> {
    has_mutable: bool,
    changed: Vec<Object<'py>>,
    /// A result that no checksum can cover, such as a connection.
    opaque: Option<Object<'py>>,
}

pub(super) fn changed_results<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    wrapper: &Object<'py>,
) -> PyResult<()> {
    // A compiler's memo is its scratch, and a result may refer to the wrapper that holds it.
    if reader.role == Some(Role::Compiler) || reader.is_checksum {
        return Ok(());
    }
    let (misses, size) = memoized::misses_and_size(wrapper)?;
    if size > MAX_WATCHED_RESULTS {
        if !memoized::mutable_results(wrapper)?.is_empty() {
            sink.cannot_watch(format!(
                "the results that its cache holds, of which there are over {MAX_WATCHED_RESULTS}"
            ));
        }
        return Ok(());
    }
    reader.has_memoizer = true;
    let needs_fresh = reader.options.observed;
    let Findings { has_mutable, changed, opaque } = compare(wrapper, needs_fresh, false)?;
    if let Some(result) = opaque {
        let class = class::qualname(&result.get_type());
        sink.cannot_watch(format!("a result of type {class} that its cache holds"));
    }
    let changed = PyTuple::new(reader.py, changed)?;
    reader.recheck_with(wrapper, |_| {
        let immutable_at = AtomicU64::new(if has_mutable { u64::MAX } else { misses });
        Ok(Box::new(SameResultsChanged { changed: changed.clone().unbind(), needs_fresh, immutable_at }))
    })?;
    if changed.is_empty() { Ok(()) } else { sink.put_as("results", Some(changed.into_any())) }
}

/// Says that the results which have come into this `lru_cache` since it was last looked at are as they were made.
///
/// A stored result outlives the process, so under [`Options::observed`] every other mutable result is keyed.
pub fn note_fresh_results(wrapper: &Object<'_>) -> PyResult<()> {
    if memoized::misses_and_size(wrapper)?.1 <= MAX_WATCHED_RESULTS {
        compare(wrapper, false, true)?;
    }
    Ok(())
}

/// Compares each mutable result with its baseline, and gives new results theirs.
fn compare<'py>(wrapper: &Object<'py>, needs_fresh: bool, are_new_fresh: bool) -> PyResult<Findings<'py>> {
    let results = memoized::mutable_results(wrapper)?;
    let mut findings = Findings { has_mutable: !results.is_empty(), ..Findings::default() };
    let (old, mut new) = (BASELINES.get(wrapper).unwrap_or_default(), AHashMap::new());
    let options = Options::default();
    for result in results {
        let (checksum, address) = (Walk::checksum(&result, &options)?, result.as_ptr().addr());
        if checksum.is_partial {
            findings.opaque = Some(result);
            continue;
        }
        let first = Baseline { checksum: checksum.digest, is_fresh: are_new_fresh };
        let baseline = old.get(&address).copied().unwrap_or(first);
        new.insert(address, baseline);
        if baseline.checksum != checksum.digest || needs_fresh && !baseline.is_fresh {
            findings.changed.push(result);
        }
    }
    if new.len() != old.len() || new.keys().any(|address| !old.contains_key(address)) {
        BASELINES.replace(wrapper, Arc::new(new))?;
    }
    Ok(findings)
}

/// The changed results are keyed, so the guard watches what lies inside them as well.
struct SameResultsChanged {
    changed: Py<PyTuple>,
    needs_fresh: bool,
    /// The count of misses at which the cache held nothing mutable. While that stands, there is nothing to compare.
    immutable_at: AtomicU64,
}

impl Recheck for SameResultsChanged {
    fn holds(&self, wrapper: &Object<'_>) -> PyResult<bool> {
        let (misses, size) = memoized::misses_and_size(wrapper)?;
        let expected = self.changed.bind(wrapper.py()).as_slice();
        if size > MAX_WATCHED_RESULTS || misses == self.immutable_at.load(Relaxed) {
            return Ok(expected.is_empty());
        }
        let found = compare(wrapper, self.needs_fresh, false)?;
        self.immutable_at.store(if found.has_mutable { u64::MAX } else { misses }, Relaxed);
        Ok(found.changed.iter().map(Bound::as_ptr).eq(expected.iter().map(Bound::as_ptr)))
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.changed)
    }
}
