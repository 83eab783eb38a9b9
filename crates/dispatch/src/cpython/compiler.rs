//! The transform or compiler of one cache, with its guard.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use livescope_guard::CompilerGuard;
use livescope_manifest::Manifest;
use livescope_runtime::{Lock, Once};
use livescope_snapshot::cpython::{Options, Role, watch};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::key::Identity;
use super::weak_values::WeakValues;

/// The newest guard of each compiler, under the default options. A compiler is often large and serves many
/// dispatchers, which then need only one walk between them.
static SHARED: Once<WeakValues<Identity>> = Once::new();

/// Tells one [`Settings`] from all others. An entry is good only for those that it was made with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SettingsId(u64);

/// All that a compiler uses, as it was at one moment.
#[pyclass(frozen, weakref, module = "livescope")]
pub(super) struct Settings {
    pub id: SettingsId,
    pub manifest: Option<Manifest>,
    guard: CompilerGuard,
    /// Held so that its address stays its own.
    compiler: Py<PyAny>,
    identity: Identity,
}

#[pymethods]
impl Settings {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.compiler)?;
        self.guard.traverse(visit)
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            SHARED.get(py).inspect(|shared| shared.remove_if_dead(&self.identity)).is_some()
        });
    }
}

impl Settings {
    /// Not inlined, so that the walk's frames are off the stack while a recursive transform runs.
    #[inline(never)]
    fn current<'py>(compiler: &Object<'py>, options: &Options) -> PyResult<Bound<'py, Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (py, identity) = (compiler.py(), Identity::of(compiler)?);
        let is_default = options.ignore.is_empty()
            && options.follow.is_empty()
            && options.hashers.is_empty()
            && options.args.is_empty()
            && options.ignored_parameters.is_none()
            && !(options.observed || options.complete);
        let shared = is_default.then(|| SHARED.get_or_init(py, WeakValues::default));
        if let Some(Ok(known)) = shared.and_then(|it| it.get(py, &identity)).map(Bound::cast_into::<Self>)
            && known.get().guard.settings_hold(py)?
        {
            return Ok(known);
        }
        let watched = watch(compiler, options, Role::Compiler)?;
        let settings = Self {
            id: SettingsId(NEXT_ID.fetch_add(1, Relaxed)),
            manifest: watched.manifest,
            guard: CompilerGuard::new(py, watched.guard),
            compiler: compiler.clone().unbind(),
            identity,
        };
        let settings = Bound::new(py, settings)?;
        if let Some(shared) = shared {
            shared.insert(identity, &settings)?;
        }
        Ok(settings)
    }

    /// Calls `compile`, and takes what changes meanwhile for scratch.
    pub fn run<'py>(
        &self,
        py: Python<'py>,
        compile: impl FnOnce() -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let run = self.guard.start_run(py)?;
        let result = compile();
        let finished = run.finish();
        result.and_then(|result| finished.map(|()| result))
    }
}

pub(super) struct Compiler {
    pub callable: Py<PyAny>,
    settings: Lock<Option<Py<Settings>>>,
}

impl Compiler {
    pub fn new(callable: &Object<'_>) -> Self {
        Self { callable: callable.clone().unbind(), settings: Lock::default() }
    }

    /// `None` if anything has changed, even scratch, or if there has been no call yet.
    #[inline(always)]
    pub fn unchanged_settings(&self, py: Python<'_>) -> PyResult<Option<SettingsId>> {
        let quick = self.settings.with(py, |settings| {
            let settings = settings.as_ref()?.get();
            settings.guard.holds_at_a_glance(py).then_some(settings.id)
        });
        if quick.is_some() {
            return Ok(quick);
        }
        let Some(settings) = self.latest_settings(py) else { return Ok(None) };
        Ok(settings.get().guard.holds(py)?.then_some(settings.get().id))
    }

    pub fn latest_settings<'py>(&self, py: Python<'py>) -> Option<Bound<'py, Settings>> {
        self.settings.with(py, |settings| Some(settings.as_ref()?.bind(py).clone()))
    }

    /// The settings in force, and those that they replace, if any. Threads that come together get the same ones.
    pub fn current_settings<'py>(
        &self,
        py: Python<'py>,
        options: &Options,
    ) -> PyResult<(Bound<'py, Settings>, Option<Bound<'py, Settings>>)> {
        loop {
            let old = self.latest_settings(py);
            if let Some(old) = &old
                && old.get().guard.settings_hold(py)?
            {
                return Ok((old.clone(), None));
            }
            let new = Settings::current(self.callable.bind(py), options)?;
            let replaced = self.settings.with(py, |latest| {
                let is_still_old = latest.as_ref().map(Py::as_ptr) == old.as_ref().map(Bound::as_ptr);
                is_still_old.then(|| latest.replace(new.clone().unbind()))
            });
            if replaced.is_some() {
                // Another thread's run may have ended meanwhile, and shown the change to be scratch.
                let old = old.filter(|old| !old.is(&new));
                return Ok((new, old));
            }
        }
    }

    pub fn forget_settings(&self, py: Python<'_>) {
        drop(self.settings.with(py, Option::take));
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.callable)?;
        self.settings.traverse(visit, |settings, visit| visit.call(settings))
    }
}
