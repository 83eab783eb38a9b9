//! Watching one run of a cached function, and storing its result if a later hit would be right.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use livescope_observe::cpython::generators::Dependence;
use livescope_observe::cpython::{Observation, with_progress};
use livescope_observe::{
    Content, Digest, Kind, Trace, record_read, record_untracked, sees_native_code, unobserved,
};
use livescope_runtime::catch_user_error;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::arguments::Before;
use super::call::CallKey;
use super::definitions::{self, InUse};
use super::generators::Generators;
use super::helpers::Helpers;
use super::keys::Held;
use super::lookup::state_prefix;
use super::{Object, loaded_class};
use crate::entry::{CHANGES, Entry, MANIFEST, OUTPUT, digest_of};
use crate::store::{Draft, hex};

/// A larger result is hashed again only if its size or times have changed.
const ALWAYS_VERIFIED_BYTES: u64 = 256 << 20;

const MAX_REASONS_SHOWN: usize = 5;
const MAX_PATH_BYTES: usize = 4096;

/// Pools whose processes may be older than the run, and report nothing.
const PROCESS_POOLS: [(&str, &str); 3] = [
    ("multiprocessing.pool", "Pool"),
    ("concurrent.futures.process", "ProcessPoolExecutor"),
    ("joblib.externals.loky.process_executor", "ProcessPoolExecutor"),
];

pub(super) struct Recording {
    snapshot: Py<Held>,
    /// Of the function without its arguments.
    alone: Py<Held>,
    arguments: Digest,
    before: Before,
    generators: Generators,
    helpers: Helpers,
    observation: Option<(Observation, InUse)>,
    has_other_threads: bool,
    started: (SystemTime, Instant),
    duration: Duration,
    trace: Trace,
}

/// Why a result is not stored, and the kind that the user could vouch for.
type Refusal = (String, Option<Kind>);

impl Recording {
    /// `None` for a blind call, which is never stored.
    pub fn begin(py: Python<'_>, key: &mut CallKey) -> PyResult<Option<Self>> {
        let snapshot = unobserved(|| key.snapshot(py))?;
        if snapshot.get().is_blind() {
            return Ok(None);
        }
        key.function.get().warn_of_unmatched_ignores(snapshot.get(), py)?;
        let objects = snapshot.get().objects(py);
        let mut recording = unobserved(|| {
            let arguments = key.arguments(py)?;
            let (function, given) = (key.function.get(), key.objects.bind(py));
            let options = &function.settings.options;
            let alone = if given.is_empty() {
                snapshot.clone_ref(py)
            } else {
                function.snapshot_alone(key.callee.bind(py), false)?
            };
            PyResult::Ok(Self {
                snapshot: snapshot.clone_ref(py),
                alone,
                arguments,
                before: Before::of(given, options)?,
                generators: Generators::among(py, &objects)?,
                helpers: Helpers::among(py, &objects, &function.settings)?,
                observation: None,
                has_other_threads: false,
                started: (SystemTime::now(), Instant::now()),
                duration: Duration::ZERO,
                trace: Trace::default(),
            })
        })?;
        let observation = Observation::start(py)?;
        recording.has_other_threads = observation.has_other_threads();
        recording.observation = Some((observation, InUse::new(py, snapshot)));
        if objects.iter().any(process_pool_test(py)) {
            record_untracked(Kind::Processes, "it uses a pool of processes that was made before the call");
        }
        if !sees_native_code() {
            let arguments =
                [key.scalar_values.bind(py).as_slice(), &[key.objects.bind(py).clone().into_any()]].concat();
            record_held_paths(py, objects.iter().chain(&arguments));
        }
        recording.started = (SystemTime::now(), Instant::now());
        Ok(Some(recording))
    }

    pub fn finish(&mut self, py: Python<'_>, key: &CallKey) -> PyResult<()> {
        self.duration = self.started.1.elapsed();
        if let Some((observation, _in_use)) = self.observation.take() {
            self.helpers.report_used(py)?;
            self.trace = observation.finish(py, key.function.get().settings.trusted)?;
            self.helpers.remember(py, &self.trace)?;
        }
        Ok(())
    }

    pub fn store(self, key: &CallKey, result: &Object<'_>, write: &Object<'_>) -> PyResult<Option<PathBuf>> {
        let (py, function) = (result.py(), key.function.get());
        let untracked =
            self.trace.untracked().iter().filter(|it| !function.settings.trusted.contains(it.kind));
        let mut refusals: Vec<Refusal> = untracked.map(|it| (it.to_string(), Some(it.kind))).collect();
        let mut folder = None;
        if refusals.is_empty() {
            match catch_user_error(py, self.write_entry(key, result, write))? {
                Ok(Ok(written)) => folder = Some(written),
                Ok(Err(why)) => refusals.push((why, None)),
                Err(error) => refusals.push((format!("it cannot be written: {error}"), None)),
            }
        }
        let reasons: Vec<_> = refusals.iter().take(MAX_REASONS_SHOWN).map(|(why, _)| why.clone()).collect();
        function.refusals.with(py, |last| last.clone_from(&reasons));
        if folder.is_none() {
            let (name, advice) = (&function.origin.name, advice(&refusals));
            let message =
                format!("livescope did not store the result of {name}: {}.{advice}", reasons.join("; "));
            // Reasons that the user could vouch for name files, which may differ in each call.
            function.warn_once(py, if advice.is_empty() { &message } else { &advice }, &message)?;
        }
        Ok(folder)
    }

    fn write_entry(
        &self,
        key: &CallKey,
        result: &Object<'_>,
        write: &Object<'_>,
    ) -> PyResult<Result<PathBuf, String>> {
        let (py, function, snapshot) = (result.py(), key.function.get(), self.snapshot.get());
        let is_unchanged = snapshot.is_unchanged(py)?;
        let changes = match if is_unchanged {
            Ok(Vec::new())
        } else {
            self.before.changes(py, &function.settings.options)?
        } {
            Ok(changes) => changes,
            Err(why) => return Ok(Err(why)),
        };
        let generators = match self.generators.final_states(py, &self.trace)? {
            Ok(states) => states,
            Err(why) => return Ok(Err(why)),
        };
        if !is_unchanged && self.has_other_threads {
            let is_arguments_own = !changes.is_empty() || self.generators.have_moved(py)?;
            if let Some(name) =
                self.changed_value(py, if is_arguments_own { &self.alone } else { &self.snapshot })?
            {
                return Ok(Err(format!(
                    "{name} changed during the run, and another thread may have changed it"
                )));
            }
        }
        let draft = Draft::new(&function.folder.key_folder(&key.digest))?;
        write.call1((draft.path.as_os_str(), self.duration.as_secs_f64()))?;
        let has_changes = !changes.is_empty() || self.before.parts.has_mutable(result);
        if has_changes {
            self.before.parts.write(result, changes, &draft.path.join(CHANGES))?;
        }
        std::fs::write(draft.path.join(MANIFEST), snapshot.inner.manifest().to_json())?;
        let content = |name| {
            let content = with_progress(py, |progress| Content::of(&draft.path.join(name), progress))??;
            PyResult::Ok(if content.size() <= ALWAYS_VERIFIED_BYTES {
                content.always_verified()
            } else {
                content
            })
        };
        let entry = Entry {
            origin: function.origin.clone(),
            code: self.alone.get().digest(),
            arguments: self.arguments,
            duration: self.duration,
            output: content(OUTPUT)?,
            changes: has_changes
                .then(|| PyResult::Ok((content(CHANGES)?, self.before.parts.shape)))
                .transpose()?,
            generators,
            definitions: definitions::in_result(result, snapshot)?,
            trace: self.trace.clone(),
            created: SystemTime::now(),
        };
        let variant = digest_of(&(entry.trace.digest(), &entry.definitions));
        let name = state_prefix(Dependence::of(&entry.trace)) + &hex(&variant[..16]);
        let folder = draft.publish(&entry, &name, self.started.0)?;
        function.folder.remember_key(&function.origin, &self.arguments, &key.digest)?;
        Ok(Ok(folder))
    }

    /// The name of a value in the snapshot that has changed, other than a generator that moved on.
    fn changed_value(&self, py: Python<'_>, snapshot: &Py<Held>) -> PyResult<Option<String>> {
        let snapshot = &snapshot.get().inner;
        let is_generator = |name: &str| {
            let named = snapshot.manifest().dependencies.iter().enumerate().filter(|(_, it)| it.name == name);
            named
                .filter_map(|(index, _)| snapshot.value(index))
                .any(|value| self.generators.contains(value.bind(py)))
        };
        Ok(snapshot.changes(py)?.into_iter().map(|change| change.name).find(|name| !is_generator(name)))
    }
}

/// The words to add, if the user can vouch for every reason.
fn advice(refusals: &[Refusal]) -> String {
    let kinds: Option<std::collections::BTreeSet<_>> =
        refusals.iter().map(|(_, kind)| kind.filter(|kind| Kind::TRUSTABLE.contains(kind))).collect();
    let Some(kinds) = kinds else { return String::new() };
    let words: Vec<_> = kinds.iter().map(|kind| kind.as_str()).collect();
    let expiry = match kinds.iter().all(|kind| matches!(kind, Kind::Network | Kind::Processes)) {
        true => ", or an expiry such as cache_validation_callback=joblib.expires_after(days=1)",
        false => "",
    };
    format!(" To store it all the same, give cache() or Memory() trust={words:?}{expiry}")
}

fn process_pool_test<'py>(py: Python<'py>) -> impl Fn(&Object<'py>) -> bool {
    use livescope_runtime::object::derives_from;
    let pools: Vec<_> =
        PROCESS_POOLS.iter().filter_map(|(module, class)| loaded_class(py, module, class)).collect();
    let thread_pool = loaded_class(py, "multiprocessing.pool", "ThreadPool");
    move |object| {
        pools.iter().any(|pool| derives_from(object, pool))
            && !thread_pool.as_ref().is_some_and(|it| derives_from(object, it))
    }
}

/// Where native reads cannot be seen, each string and path in the key that names a file counts as read.
fn record_held_paths<'a, 'py: 'a>(py: Python<'py>, objects: impl Iterator<Item = &'a Object<'py>>) {
    let Ok(referents) = py.import("gc").and_then(|gc| gc.getattr("get_referents")) else { return };
    let record = |value: &Object<'_>| {
        if (value.is_instance_of::<PyString>() || super::is_instance(value, "pathlib", "PurePath"))
            && let Ok(path) = value.extract::<PathBuf>()
            && path.as_os_str().len() < MAX_PATH_BYTES
        {
            record_read(Path::new(&path));
        }
    };
    for object in objects {
        record(object);
        // A key holds strings inside containers and instances, and as constants of code.
        let holder = match object.cast::<pyo3::types::PyFunction>() {
            Ok(function) => function.getattr("__code__").and_then(|code| code.getattr("co_consts")),
            Err(_) => Ok(livescope_runtime::object::instance_dict(object)
                .map_or_else(|| object.clone(), Bound::into_any)),
        };
        let held = holder.and_then(|holder| referents.call1((holder,))?.extract::<Vec<Object<'_>>>());
        held.iter().flatten().for_each(record);
    }
}
