//! Helpers that remember: `lru_cache`, `jax.jit` and Numba's dispatchers.
//!
//! What such a helper holds was computed from the values and files of an earlier moment, and a run that uses it
//! reads neither again. That is harmless only if those are known and still the same.

use livescope_manifest::DependencyKind;
use livescope_observe::cpython::{changes, is_users_module};
use livescope_observe::{Digest, Kind, Trace, record_untracked, unobserved};
use livescope_rules::memoized;
use livescope_runtime::{Lock, class, module, unless_raised};
use livescope_snapshot::cpython::MemoizingRun;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyWeakrefMethods, PyWeakrefReference};

use super::keys::{self, Held};
use super::{Object, Settings};

/// Modules whose functions depend on nothing but their arguments.
const PURE_MODULES: [&str; 12] = [
    "builtins",
    "math",
    "cmath",
    "operator",
    "_operator",
    "itertools",
    "functools",
    "_functools",
    "re",
    "collections",
    "fractions",
    "typing",
];

#[derive(Clone, Copy, PartialEq)]
enum Memo {
    LruCache,
    Jax,
    Numba,
}

/// What a helper's counters say.
#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    /// How many results it has computed and may still hold.
    filled: u64,
    /// How often it has answered from memory, if it counts that.
    hits: Option<u64>,
}

impl Memo {
    fn of(object: &Object<'_>) -> Option<Self> {
        let class = class::of(object);
        match &*class::name(&class) {
            _ if memoized::is_wrapper(object) => Some(Self::LruCache),
            "PjitFunction" => Some(Self::Jax),
            "CPUDispatcher" => Some(Self::Numba),
            _ => None,
        }
    }

    fn counts(self, helper: &Object<'_>) -> PyResult<Counts> {
        Ok(match self {
            Self::LruCache => {
                let memoized::Counts { hits, misses, size } = memoized::counts(helper)?;
                Counts { filled: if size == 0 { 0 } else { misses }, hits: Some(hits) }
            }
            Self::Jax => Counts { filled: helper.call_method0("_cache_size")?.extract()?, hits: None },
            Self::Numba => Counts { filled: helper.getattr("overloads")?.len()? as u64, hits: None },
        })
    }

    fn remedy(self, name: &str) -> String {
        match self {
            Self::LruCache => format!("call {name}.cache_clear() first"),
            Self::Jax => format!("call {name}.clear_cache() first"),
            Self::Numba => format!("do not call {name} before it"),
        }
    }
}

/// How observed runs have filled a helper.
struct Filling {
    helper: Py<PyWeakrefReference>,
    filled: u64,
    key: Digest,
    inputs: Vec<Trace>,
}

static FILLINGS: Lock<Vec<Filling>> = Lock::new(Vec::new());

struct Helper {
    object: Py<PyAny>,
    memo: Memo,
    counts: Counts,
    key: Digest,
    /// What the runs that filled it met. `None` if it holds something that may be out of date.
    inputs: Option<Vec<Trace>>,
}

pub(super) struct Helpers {
    /// Those whose results can go out of date.
    dependent: Vec<Helper>,
    /// Each `lru_cache`, since any may hold a result that is changed in place.
    lru_caches: Vec<MemoizingRun>,
}

impl Helpers {
    pub fn among(py: Python<'_>, objects: &[Object<'_>], settings: &Settings) -> PyResult<Self> {
        let (mut dependent, mut lru_caches) = (Vec::new(), Vec::new());
        let mut last_class = None;
        for object in objects {
            // Data comes in long rows of one class.
            if last_class == Some(object.get_type_ptr()) {
                continue;
            }
            let Some(memo) = Memo::of(object) else {
                last_class = Some(object.get_type_ptr());
                continue;
            };
            if memo == Memo::LruCache {
                lru_caches.push(MemoizingRun::begin(object)?);
            }
            let function = object.getattr("__wrapped__").unwrap_or_else(|_| object.clone());
            let module = function.getattr("__module__").ok().and_then(|name| module::loaded(py, name));
            if function.is_instance_of::<PyFunction>()
                && module.is_some_and(|module| !is_users_module(&module))
            {
                continue;
            }
            let mut options = keys::quiet(py, &settings.options);
            options.without_memoized_results = true;
            let snapshot = Held::take(object, options)?;
            if is_self_contained(object, memo, snapshot.get()) {
                continue;
            }
            let (counts, key) = (memo.counts(object)?, snapshot.get().digest());
            let inputs = if counts.filled == 0 {
                Some(Vec::new())
            } else {
                known_inputs(object, counts, key, settings)?
            };
            dependent.push(Helper { object: object.clone().unbind(), memo, counts, key, inputs });
        }
        Ok(Self { dependent, lru_caches })
    }

    /// Tells the open runs what lies behind the remembered results that were used.
    pub fn report_used(&self, py: Python<'_>) -> PyResult<()> {
        for Helper { object, memo, counts, inputs, .. } in &self.dependent {
            let object = object.bind(py);
            if counts.hits.is_some() && memo.counts(object)?.hits == counts.hits {
                continue;
            }
            if let Some(inputs) = inputs {
                inputs.iter().for_each(Trace::replay);
                continue;
            }
            let name = object.getattr("__name__").map_or_else(|_| "a helper".into(), |name| name.to_string());
            let remedy = memo.remedy(&name);
            record_untracked(
                Kind::Code,
                &format!("{name} remembers results that may come from other values or files ({remedy})"),
            );
        }
        Ok(())
    }

    /// Notes that the helpers now hold results of this run.
    pub fn remember(&mut self, py: Python<'_>, trace: &Trace) -> PyResult<()> {
        unobserved(|| self.lru_caches.drain(..).try_for_each(|it| it.finish(py)))?;
        for Helper { object, memo, counts, key, inputs } in &self.dependent {
            let (object, Some(inputs)) = (object.bind(py), inputs) else { continue };
            let filled = unobserved(|| memo.counts(object))?.filled;
            if filled != counts.filled
                && let Some(helper) = unless_raised(py, PyWeakrefReference::new(object))?
            {
                let (mut inputs, new) = (inputs.clone(), trace.inputs());
                // A run that used the helper has taken in the earlier inputs.
                if counts.hits.is_none() || memo.counts(object)?.hits != counts.hits {
                    inputs.clear();
                }
                if !inputs.contains(&new) {
                    inputs.push(new);
                }
                let mut all = FILLINGS.with(py, std::mem::take);
                all.retain(|it| it.helper.bind(py).upgrade().is_some_and(|other| !other.is(object)));
                all.push(Filling { helper: helper.unbind(), filled, key: *key, inputs });
                FILLINGS.with(py, |fillings| fillings.append(&mut all));
            }
        }
        Ok(())
    }
}

fn known_inputs(
    helper: &Object<'_>,
    counts: Counts,
    key: Digest,
    settings: &Settings,
) -> PyResult<Option<Vec<Trace>>> {
    let py = helper.py();
    // Python hands out one plain weak reference for each object.
    let Some(reference) = unless_raised(py, PyWeakrefReference::new(helper))? else { return Ok(None) };
    let is_same = |it: &&Filling| it.helper.is(&reference) && it.filled == counts.filled && it.key == key;
    let Some(mut inputs) = FILLINGS.with(py, |all| all.iter().find(is_same).map(|it| it.inputs.clone()))
    else {
        return Ok(None);
    };
    // What cannot be checked is passed on to the run, whose own trust decides.
    let trusted = settings.trusted.with(Kind::Network).with(Kind::Processes);
    for trace in &mut inputs {
        if !changes(py, trace, trusted, 1)?.is_empty() {
            return Ok(None);
        }
        livescope_observe::cpython::with_progress(py, |progress| trace.refresh(progress))?;
    }
    Ok(Some(inputs))
}

/// Whether the helper reads none of the user's values and cannot read a file, so that it never goes out of date.
fn is_self_contained(helper: &Object<'_>, memo: Memo, snapshot: &Held) -> bool {
    let py = helper.py();
    snapshot.inner.manifest().dependencies.iter().enumerate().all(|(index, dependency)| {
        if matches!(dependency.kind, DependencyKind::Default | DependencyKind::Annotation) {
            return true;
        }
        // An import has no value until its library is loaded, and that library may read files.
        let Some(value) = snapshot.inner.value(index).map(|it| it.bind(py)) else {
            return dependency.kind != DependencyKind::Import;
        };
        if dependency.kind == DependencyKind::Builtin {
            return !matches!(&*dependency.name, "open" | "input");
        }
        let is_module = value.is_instance_of::<PyModule>();
        if value.is(helper) || !is_module && !value.is_callable() {
            return value.is(helper);
        }
        let name = value.getattr(if is_module { "__name__" } else { "__module__" }).map(|it| it.to_string());
        let name = name.unwrap_or_else(|_| class::module_name(&class::of(value)));
        match memo {
            Memo::LruCache => PURE_MODULES.contains(&&*name),
            // Compiled code does not read files.
            Memo::Jax | Memo::Numba => {
                module::loaded(py, &name).is_some_and(|module| !is_users_module(&module))
            }
        }
    })
}
