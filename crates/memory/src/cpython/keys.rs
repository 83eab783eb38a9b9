//! Taking keys and snapshots for a call.

use livescope_observe::Digest;
use livescope_runtime::object::derives_from;
use livescope_snapshot::cpython::{Options, Snapshot, fingerprint};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use crate::entry::digest_of;

/// A snapshot that several calls can share, and that the collector can see into.
#[pyclass(frozen, module = "livescope._native.memory")]
pub struct Held {
    pub(super) inner: Snapshot,
    is_fully_watched: bool,
}

#[pymethods]
impl Held {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.inner.traverse(visit)
    }
}

impl Held {
    pub(super) fn take(target: &Object<'_>, options: Options) -> PyResult<Py<Self>> {
        let inner = Snapshot::take(target, options)?;
        let is_fully_watched = inner.manifest().unwatched().next().is_none();
        Py::new(target.py(), Self { inner, is_fully_watched })
    }

    pub(super) fn digest(&self) -> Digest {
        digest_of(&self.inner.fingerprint().to_string())
    }

    pub(super) fn is_blind(&self) -> bool {
        self.inner.is_blind()
    }

    /// Whether a fresh key would surely be the same.
    pub(super) fn is_unchanged(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.is_fully_watched && self.inner.is_current(py)?)
    }

    /// Every object that the key covers.
    pub(super) fn objects<'py>(&self, py: Python<'py>) -> Vec<Object<'py>> {
        self.inner.objects().iter().map(|object| object.bind(py).clone()).collect()
    }
}

/// The options of a function, without those of one call. They neither warn nor raise for a blind key.
pub(super) fn quiet(py: Python<'_>, shared: &Options) -> Options {
    let mut options = Options::default();
    options.quiet = true;
    options.observed = true;
    options.ignored_parameters = Some(Vec::new());
    options.ignore = shared.ignore.clone();
    options.follow = shared.follow.clone();
    options.hashers =
        shared.hashers.iter().map(|(class, hasher)| (class.clone_ref(py), hasher.clone_ref(py))).collect();
    options
}

pub(super) fn digest(target: &Object<'_>, options: Options) -> PyResult<Digest> {
    Ok(digest_of(&fingerprint(target, options)?.to_string()))
}

/// The key of any value. `None` if it is blind.
pub fn key_of(value: &Object<'_>) -> PyResult<Option<Digest>> {
    key_with(value, &Options::default())
}

pub(super) fn key_with(value: &Object<'_>, shared: &Options) -> PyResult<Option<Digest>> {
    let held = Held::take(value, quiet(value.py(), shared))?;
    let held = held.get();
    Ok((!held.is_blind()).then(|| held.digest()))
}

/// The key of nested tuples of scalars. The common ones are hashed directly, which spares a hit a second walk.
pub(super) fn of_scalars(scalars: &Object<'_>, shared: &Options) -> PyResult<Digest> {
    fn add(hasher: &mut blake3::Hasher, value: &Object<'_>, shared: &Options) -> Option<()> {
        if shared.hashers.iter().any(|(class, _)| derives_from(value, class.bind(value.py()))) {
            return None;
        }
        let mut write = |tag: u8, number: u64, bytes: &[u8]| {
            hasher.update(&[tag]).update(&number.to_le_bytes()).update(bytes);
        };
        if let Ok(items) = value.cast_exact::<PyTuple>() {
            write(b't', items.len() as u64, &[]);
            return items.iter().try_for_each(|item| add(hasher, &item, shared));
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text.to_str().ok()?;
            write(b's', text.len() as u64, text.as_bytes());
        } else if let Ok(number) = value.cast_exact::<PyInt>() {
            write(b'i', number.extract::<i64>().ok()? as u64, &[]);
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            write(b'f', number.value().to_bits(), &[]);
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            write(b'b', flag.is_true().into(), &[]);
        } else if value.is_none() {
            write(b'n', 0, &[]);
        } else {
            return None;
        }
        Some(())
    }
    let mut hasher = blake3::Hasher::new();
    match add(&mut hasher, scalars, shared) {
        Some(()) => Ok(hasher.finalize().into()),
        None => digest(scalars, quiet(scalars.py(), shared)),
    }
}
