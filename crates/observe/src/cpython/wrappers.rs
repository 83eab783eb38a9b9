//! Wrappers around the few Python functions that matter to a trace and raise no audit event.
//!
//! All of them are internal to their libraries, so a key does not meet them.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use livescope_runtime::intercept::replace_method;
use livescope_runtime::{bind_like_function, enter, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::stack::{self, record_untracked};
use super::{environment, generators, imports};
use crate::event::USES_NETWORK;
use crate::{Kind, log, unobserved};

#[derive(Clone, Copy)]
pub(super) enum Role {
    Import,
    /// What it meets does not count.
    Incidental,
    /// It reads a source file for a traceback or a warning.
    SourceLines,
    Network,
    Spawn,
    Seed(u8),
    EncodeVariable,
    DecodeVariable,
}

/// A module, the path to a function in it, and that function's role.
const WRAPPED: [(&str, &str, Role); 12] = [
    ("_frozen_importlib", "_find_and_load", Role::Import),
    ("linecache", "updatecache", Role::SourceLines),
    ("linecache", "checkcache", Role::SourceLines),
    ("tempfile", "_get_default_tempdir", Role::Incidental),
    // Timestamps in a log are not a use of the date.
    ("logging", "Formatter.formatTime", Role::Incidental),
    ("loguru._logger", "aware_now", Role::Incidental),
    ("jupyter_client.session", "utcnow", Role::Incidental),
    // These hand a request to a thread whose connection may be older than the run.
    ("distributed.utils", "sync", Role::Network),
    ("fsspec.asyn", "_runner", Role::Network),
    ("multiprocessing.spawn", "get_preparation_data", Role::Spawn),
    // `random.seed` ends up here.
    ("_random", "Random.seed", Role::Seed(generators::PYTHON)),
    // `torch.manual_seed` calls this just before it seeds the CPU's generator.
    ("torch.random", "_seed_custom_device", Role::Seed(generators::TORCH)),
];

/// Wraps the functions whose modules are loaded by now.
pub(super) fn install(py: Python<'_>) -> PyResult<()> {
    static DONE: AtomicU32 = AtomicU32::new(0);
    for (index, (module, path, role)) in WRAPPED.into_iter().enumerate() {
        if DONE.load(SeqCst) & 1 << index != 0 {
            continue;
        }
        let Some(module) = module::loaded(py, module) else { continue };
        let (owner, name) = path
            .split_once('.')
            .map_or((Ok(module.clone()), path), |(class, name)| (module.getattr(class), name));
        // The module may be half imported, or a version without this function.
        if unless_raised(py, owner.and_then(|owner| wrap(&owner, name, role)))?.is_some() {
            DONE.fetch_or(1 << index, SeqCst);
        }
    }
    Ok(())
}

pub(super) fn wrap(owner: &Bound<'_, PyAny>, name: &str, role: Role) -> PyResult<()> {
    let original = owner.getattr(name)?;
    if original.is_instance_of::<Wrapper>() {
        return Ok(());
    }
    let wrapper = Bound::new(owner.py(), Wrapper { original: original.unbind(), role })?;
    match owner.cast() {
        Ok(class) => replace_method(class, name, &wrapper),
        Err(_) => owner.setattr(name, wrapper),
    }
}

fn is_called_by_joblib(py: Python<'_>) -> bool {
    let caller = stack::frames(py).find(|frame| frame.package() != "multiprocessing");
    caller.is_some_and(|frame| frame.package() == "joblib")
}

/// Stands in for a function, and tells the open runs about its calls.
#[pyclass(frozen, module = "livescope._native.observe")]
pub struct Wrapper {
    original: Py<PyAny>,
    role: Role,
}

#[pymethods]
impl Wrapper {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        let py = args.py();
        let call = || self.original.bind(py).call(args, kwargs);
        if !log::is_recording() {
            // An import that is under way when another thread starts a run does not count either.
            return if matches!(self.role, Role::Import) { unobserved(call) } else { call() };
        }
        let first = args.get_item(0).unwrap_or_else(|_| py.None().into_bound(py));
        match self.role {
            Role::Import => return imports::import(&first, call),
            Role::Incidental => return unobserved(call),
            Role::SourceLines if first.is_none() || first.to_string().ends_with(".py") => {
                return unobserved(call);
            }
            Role::SourceLines => {}
            Role::Network => record_untracked(py, Kind::Network, USES_NETWORK),
            // joblib's workers report for themselves.
            Role::Spawn if is_called_by_joblib(py) => {}
            Role::Spawn => {
                record_untracked(py, Kind::Processes, "it starts Python processes that are not forked")
            }
            Role::Seed(generator) => generators::seeding(py, generator, Some(&first))?,
            Role::EncodeVariable => environment::looked_up(&first),
            Role::DecodeVariable => return call().inspect(environment::iterated),
        }
        call()
    }

    fn __get__<'py>(
        slf: Bound<'py, Self>,
        instance: Option<Bound<'py, PyAny>>,
        _class: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        bind_like_function(slf.into_any(), instance)
    }

    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.original.bind(py).getattr(name)
    }

    /// A pickle holds the original, so it loads without livescope.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (py.import("operator")?.getattr("getitem")?, ((&self.original,), 0)).into_pyobject(py)
    }
}
