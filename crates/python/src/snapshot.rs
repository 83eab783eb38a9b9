//! `livescope.snapshot`, `fingerprint`, `diff`, `cached` and `Dispatcher`.

use std::borrow::Cow;

use livescope::dispatch::cpython::{Cached, Dispatcher, Shortcut};
use livescope::manifest::{self as core, Manifest};
use livescope::snapshot::cpython::{self, Options};
use livescope_runtime::enter;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyMapping, PyString, PyType};
use pyo3::{PyTraverseError, PyVisit};

use crate::dependency::{Change, Dependency, listed};
use crate::qual_names::name_or_text;

type Given<'py> = Option<Bound<'py, PyAny>>;

/// What a function or class depended on at one moment.
#[pyclass(frozen, weakref, module = "livescope")]
struct Snapshot(cpython::Snapshot);

#[pymethods]
impl Snapshot {
    /// The cache key: "ls3-" and 64 hex digits. That of a blind snapshot equals no other.
    #[getter]
    fn fingerprint(&self) -> String {
        self.0.fingerprint().to_string()
    }

    /// Everything that is read, nearest first.
    #[getter]
    fn dependencies(&self, py: Python<'_>) -> Vec<Dependency> {
        listed(py, &self.0, |entry| entry.kind != core::DependencyKind::Target)
    }

    /// The qualified names of the functions, classes and modules that were entered.
    #[getter]
    fn owners(&self) -> Vec<&str> {
        self.0.manifest().owners.iter().map(|owner| &*owner.name).collect()
    }

    /// The dependencies that the fingerprint cannot fully see. A snapshot that has any is blind.
    #[getter]
    fn opaque(&self, py: Python<'_>) -> Vec<Dependency> {
        listed(py, &self.0, |entry| entry.opaque.is_some())
    }

    /// The dependencies whose insides `is_current` does not look at.
    #[getter]
    fn unwatched(&self, py: Python<'_>) -> Vec<Dependency> {
        listed(py, &self.0, |entry| entry.unwatched.is_some())
    }

    /// True only if a new snapshot would have the same fingerprint.
    fn is_current(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.is_current(py)
    }

    /// The dependencies that have themselves changed since the snapshot was taken.
    fn changes(&self, py: Python<'_>) -> PyResult<Vec<Change>> {
        Ok(self.0.changes(py)?.into_iter().map(Change).collect())
    }

    /// The manifest, which `diff` can compare in another process or a later release.
    fn to_json(&self) -> String {
        self.0.manifest().to_json()
    }

    fn __repr__(&self) -> String {
        let manifest = self.0.manifest();
        format!(
            "<Snapshot of {}: {:.16}..., {} dependencies, {} opaque, {} unwatched>",
            manifest.target.name,
            manifest.fingerprint.to_string(),
            manifest.distinct().count() - 1,
            manifest.opaque().count(),
            manifest.unwatched().count(),
        )
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(visit)
    }
}

/// The items of an option that is a list of names. A lone string would be read letter by letter.
pub(crate) fn names<'py>(option: &str, given: Given<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match given {
        Some(text) if text.is_instance_of::<PyString>() => Err(PyTypeError::new_err(format!(
            "{option} takes a list of names, not one string: write {option}=[{text:?}]"
        ))),
        Some(names) => names.try_iter()?.collect(),
        None => Ok(Vec::new()),
    }
}

fn pairs<'py, Key: pyo3::PyTypeCheck>(
    option: &str,
    expected: &str,
    given: Given<'py>,
) -> PyResult<Vec<(Py<Key>, Py<PyAny>)>> {
    let Some(given) = given else { return Ok(Vec::new()) };
    let refusal = || PyTypeError::new_err(format!("{option} must be a mapping from {expected}"));
    let items: Vec<(Bound<'py, PyAny>, Py<PyAny>)> =
        given.cast::<PyMapping>().map_err(|_| refusal())?.items()?.extract()?;
    items
        .into_iter()
        .map(|(key, value)| Ok((key.cast_into::<Key>().map_err(|_| refusal())?.unbind(), value)))
        .collect()
}

pub(crate) fn options<'py>(
    py: Python<'py>,
    [args, ignore, follow, hashers]: [Given<'py>; 4],
    strict: bool,
) -> PyResult<Options> {
    let package = |item: &Bound<'py, PyAny>| match item.cast::<PyModule>() {
        Ok(module) => module.name()?.extract(),
        Err(_) => {
            item.extract().map_err(|_: PyErr| PyTypeError::new_err("follow takes the names of packages"))
        }
    };
    let mut options = Options::default();
    options.args = pairs::<PyString>("args", "parameter names to values", args)?;
    options.ignore = names("ignore", ignore)?.iter().map(name_or_text).collect::<PyResult<_>>()?;
    options.follow = names("follow", follow)?.iter().map(package).collect::<PyResult<_>>()?;
    options.hashers = pairs::<PyType>("hashers", "classes to functions", hashers)?;
    options.strict = strict;
    match options.hashers.iter().find(|(_, hasher)| !hasher.bind(py).is_callable()) {
        Some((class, _)) => {
            Err(PyTypeError::new_err(format!("the hasher for '{}' is not callable", class.bind(py).name()?)))
        }
        None => Ok(options),
    }
}

/// Records the code of a function or class, and the value of everything that it uses.
///
/// Any other value is keyed as it would be if a function read it whole.
#[pyfunction]
#[pyo3(
    signature = (r#fn, *, args=None, ignore=None, follow=None, hashers=None, strict=false),
    text_signature = "(fn, *, args=None, ignore=(), follow=(), hashers=None, strict=False)"
)]
fn snapshot<'py>(
    r#fn: &Bound<'py, PyAny>,
    args: Given<'py>,
    ignore: Given<'py>,
    follow: Given<'py>,
    hashers: Given<'py>,
    strict: bool,
) -> PyResult<Snapshot> {
    enter()?;
    cpython::Snapshot::take(r#fn, options(r#fn.py(), [args, ignore, follow, hashers], strict)?).map(Snapshot)
}

/// The fingerprint that `snapshot` would give, for less work.
#[pyfunction]
#[pyo3(
    signature = (r#fn, *, args=None, ignore=None, follow=None, hashers=None, strict=false),
    text_signature = "(fn, *, args=None, ignore=(), follow=(), hashers=None, strict=False)"
)]
fn fingerprint<'py>(
    r#fn: &Bound<'py, PyAny>,
    args: Given<'py>,
    ignore: Given<'py>,
    follow: Given<'py>,
    hashers: Given<'py>,
    strict: bool,
) -> PyResult<String> {
    enter()?;
    Ok(cpython::fingerprint(r#fn, options(r#fn.py(), [args, ignore, follow, hashers], strict)?)?.to_string())
}

/// For `livescope.integrations`: a snapshot that gives no warning if it is blind.
#[pyfunction]
#[pyo3(signature = (r#fn, *, ignore=None), text_signature = "(fn, *, ignore=())")]
fn snapshot_quietly<'py>(r#fn: &Bound<'py, PyAny>, ignore: Given<'py>) -> PyResult<Snapshot> {
    enter()?;
    let mut options = options(r#fn.py(), [None, ignore, None, None], false)?;
    options.quiet = true;
    cpython::Snapshot::take(r#fn, options).map(Snapshot)
}

/// In every later snapshot, an instance of `cls` is keyed as `fn(instance)`. The option `hashers` wins.
#[pyfunction]
fn register_hasher(cls: &Bound<'_, PyType>, r#fn: &Bound<'_, PyAny>) -> PyResult<()> {
    cpython::register_hasher(cls, r#fn)
}

fn manifest<'a>(given: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, Manifest>> {
    let text = if let Ok(snapshot) = given.cast::<Snapshot>() {
        return Ok(Cow::Borrowed(snapshot.get().0.manifest()));
    } else if let Ok(text) = given.cast::<PyString>() {
        text.to_string_lossy()
    } else if let Ok(bytes) = given.cast::<PyBytes>() {
        String::from_utf8_lossy(bytes.as_bytes())
    } else {
        let found = given.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "expected a Snapshot or the text of a manifest, not '{found}'"
        )));
    };
    Manifest::from_json(&text).map(Cow::Owned).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// What changed between two snapshots or manifests.
#[pyfunction]
fn diff(old: &Bound<'_, PyAny>, new: &Bound<'_, PyAny>) -> PyResult<Vec<Change>> {
    Ok(core::diff(&*manifest(old)?, &*manifest(new)?).into_iter().map(Change).collect())
}

/// Keeps the results of `transform(fn, *options)` until anything that it, `fn` or an option uses changes.
#[pyfunction]
#[pyo3(
    pass_module,
    signature = (transform=None, /, *, maxsize=Some(128), ignore=None, follow=None, hashers=None, strict=false),
    text_signature = "(transform=None, /, *, maxsize=128, ignore=(), follow=(), hashers=None, strict=False)"
)]
fn cached<'py>(
    module: &Bound<'py, PyModule>,
    transform: Given<'py>,
    maxsize: Option<isize>,
    ignore: Given<'py>,
    follow: Given<'py>,
    hashers: Given<'py>,
    strict: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let py = module.py();
    let size = maxsize
        .map(usize::try_from)
        .transpose()
        .map_err(|_| PyValueError::new_err("maxsize must not be negative"))?;
    // An iterator would be used up by the first transform that is decorated.
    let list = |option, given| names(option, given)?.into_pyobject(py).map(Some);
    let (ignore, follow) = (list("ignore", ignore)?, list("follow", follow)?);
    let options = options(py, [None, ignore.clone(), follow.clone(), hashers.clone()], strict)?;
    if let Some(transform) = transform {
        return Cached::wrap(&transform, size, options).map(Bound::into_any);
    }
    let keywords = [("ignore", ignore), ("follow", follow), ("hashers", hashers)].into_py_dict(py)?;
    keywords.set_item("maxsize", maxsize)?;
    keywords.set_item("strict", strict)?;
    py.import("functools")?.call_method("partial", (module.getattr("cached")?,), Some(&keywords))
}

/// The keywords of `Dispatcher` that are about its guards.
fn dispatcher_options(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
    const NAMES: [&str; 4] = ["ignore", "follow", "hashers", "strict"];
    if let Some(unknown) =
        keywords.keys().iter().map(|name| name.to_string()).find(|name| !NAMES.contains(&&**name))
    {
        return Err(PyTypeError::new_err(format!(
            "Dispatcher() got an unexpected keyword argument '{unknown}'"
        )));
    }
    let [ignore, follow, hashers, strict] =
        NAMES.map(|name| keywords.get_item(name).map(|it| it.filter(|it| !it.is_none())));
    let strict = strict?.map_or(Ok(false), |strict| strict.extract())?;
    options(keywords.py(), [None, ignore?, follow?, hashers?], strict)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Cached>()?;
    module.add_class::<Shortcut>()?;
    module.add_class::<Change>()?;
    module.add_class::<Dependency>()?;
    module.add_class::<Dispatcher>()?;
    Dispatcher::prepare(module.py(), dispatcher_options);
    module.add_class::<Snapshot>()?;
    module.add_function(wrap_pyfunction!(cached, module)?)?;
    module.add_function(wrap_pyfunction!(diff, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(snapshot_quietly, module)?)?;
    module.add_function(wrap_pyfunction!(register_hasher, module)?)?;
    module.add_function(wrap_pyfunction!(snapshot, module)?)
}
