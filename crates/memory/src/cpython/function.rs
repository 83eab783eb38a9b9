//! One cached function.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use livescope_observe::cpython::is_users_module;
use livescope_observe::{Kinds, unobserved};
use livescope_runtime::{Lock, enter, module, unless_raised, warn_user};
use livescope_snapshot::cpython::Options;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::binding::{ignored_parameters, python_function};
use super::keys::{self, Held};
use super::{Call, Object};
use crate::entry::Origin;
use crate::store::FunctionFolder;

/// What the user has said about a cached function.
pub struct Settings {
    /// The store's folder.
    pub location: PathBuf,
    /// The options of its keys. `args` is not used.
    pub options: Options,
    /// The kinds of outside input that the user vouches for.
    pub trusted: Kinds,
    /// Whether a memory map counts as the array that it holds.
    pub maps_memory: bool,
}

/// The part of a store that belongs to one function.
#[pyclass(frozen, module = "livescope._native.memory")]
pub struct Function {
    pub(super) settings: Settings,
    pub(super) origin: Origin,
    pub(super) folder: FunctionFolder,
    pub(super) ignored: Vec<String>,
    /// The latest snapshot of the function alone.
    snapshot: Lock<Option<Py<Held>>>,
    warned: Lock<BTreeSet<String>>,
    /// Why the latest run was not stored, if it was not.
    pub(super) refusals: Lock<Vec<String>>,
}

impl Function {
    /// `ignore` is joblib's list of parameters.
    pub fn new(callable: &Object<'_>, ignore: &Object<'_>, settings: Settings) -> PyResult<Self> {
        let origin = unobserved(|| origin(callable))?;
        Ok(Self {
            folder: FunctionFolder::new(&settings.location, &origin.name),
            ignored: ignored_parameters(callable, ignore)?,
            settings,
            origin,
            snapshot: Lock::default(),
            warned: Lock::default(),
            refusals: Lock::default(),
        })
    }

    /// The options for a key of the function. With `reports`, a blind key warns, or raises under `strict`.
    pub(super) fn options(&self, py: Python<'_>, reports: bool) -> Options {
        let mut options = keys::quiet(py, &self.settings.options);
        options.ignored_parameters = Some(self.ignored.clone());
        options.strict = reports && self.settings.options.strict;
        options.quiet = !reports;
        options
    }

    /// A snapshot of the function without arguments. It is reused for as long as its guard holds.
    pub(super) fn snapshot_alone(&self, function: &Object<'_>, reports: bool) -> PyResult<Py<Held>> {
        let py = function.py();
        let known = self.snapshot.with(py, |known| known.as_ref().map(|it| it.clone_ref(py)));
        if let Some(known) = known.filter(|it| it.get().inner.target().is(function))
            && known.get().is_unchanged(py)?
        {
            return Ok(known);
        }
        let taken = Held::take(function, self.options(py, reports))?;
        let _replaced = self.snapshot.with(py, |known| known.replace(taken.clone_ref(py)));
        Ok(taken)
    }

    /// `ignore` serves all the functions of a `Memory`, so a name that exists elsewhere in the program is no mistake.
    pub(super) fn warn_of_unmatched_ignores(&self, snapshot: &Held, py: Python<'_>) -> PyResult<()> {
        for name in snapshot.inner.unmatched_ignores().iter().map(ToString::to_string) {
            if !unobserved(|| is_users_global(py, &name))? {
                let function = &self.origin.name;
                let message = format!(
                    "Memory(ignore=...) names {name}, which matches nothing that {function} reads. \
                     To ignore a parameter, give its name to cache(ignore=...)"
                );
                self.warn_once(py, &message, &message)?;
            }
        }
        Ok(())
    }

    /// Warns, unless this function has already warned about `topic`.
    pub(super) fn warn_once(&self, py: Python<'_>, topic: &str, message: &str) -> PyResult<()> {
        if !self.warned.with(py, |warned| warned.insert(topic.into())) {
            return Ok(());
        }
        warn_user(py, message)
    }
}

/// Whether one of the user's modules has this global. Of `a.b['c']` it looks for `a.b`.
fn is_users_global(py: Python<'_>, name: &str) -> PyResult<bool> {
    let (path, lookup) =
        (name.split('[').next().unwrap_or(name), py.import("inspect")?.getattr("getattr_static")?);
    for module in module::all(py).values().iter().filter(is_users_module) {
        if unless_raised(py, path.split('.').try_fold(module, |owner, part| lookup.call1((owner, part))))?
            .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

#[pymethods]
impl Function {
    /// Takes the key of one call.
    fn call<'py>(
        slf: &Bound<'py, Self>,
        callable: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Call> {
        enter()?;
        unobserved(|| Call::new(slf, callable, args, kwargs))
    }

    /// The function's folder, relative to the store.
    #[getter]
    fn id(&self) -> &std::ffi::OsStr {
        self.folder.id.as_os_str()
    }

    /// Removes the function's results, and leaves those of its namesakes in other files.
    fn clear(&self, callable: &Object<'_>) -> PyResult<()> {
        enter()?;
        unobserved(|| {
            let function = python_function(callable).map_or_else(|| callable.clone(), Bound::into_any);
            let code = keys::digest(&function, self.options(callable.py(), false))?;
            self.folder.clear(&self.origin, &code);
            Ok(())
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.settings.options.traverse(visit)?;
        self.snapshot.traverse(visit, |known, visit| visit.call(known))
    }

    fn __clear__(&self, py: Python<'_>) {
        drop(self.snapshot.with(py, Option::take));
    }
}

fn origin(callable: &Object<'_>) -> PyResult<Origin> {
    let py = callable.py();
    let text = |object: &Object<'_>, name: &str| -> PyResult<Option<String>> {
        Ok(unless_raised(py, object.getattr(name))?.filter(|it| !it.is_none()).map(|it| it.to_string()))
    };
    let mut named = callable.clone();
    if super::is_instance(&named, "functools", "partial") {
        named = named.getattr("func")?;
    }
    if text(&named, "__qualname__")?.is_none() {
        named = named.get_type().into_any();
    }
    let module = text(&named, "__module__")?.unwrap_or_default();
    let loaded = module::loaded(py, &module);
    let is_script = matches!(&*module, "__main__" | "__mp_main__");
    let file = match python_function(&named).filter(|_| is_script) {
        // A function that was sent to a worker still names its script, unlike the worker's `__main__`.
        Some(function) => {
            text(&function.getattr("__code__")?, "co_filename")?.filter(|it| !it.contains("ipykernel_"))
        }
        None => loaded.map(|it| text(&it, "__file__")).transpose()?.flatten(),
    };
    let source = match file.and_then(|file| Path::new(&file).canonicalize().ok()) {
        Some(file) => file.display().to_string(),
        None if is_script => std::env::var("JPY_SESSION_NAME").unwrap_or_else(|_| {
            format!("a session in {}", std::env::current_dir().unwrap_or_default().display())
        }),
        None => module,
    };
    Ok(Origin { source, name: text(&named, "__qualname__")?.unwrap_or_default() })
}
