//! A fingerprint with its explanation and its guard.

use livescope_runtime::Exception;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::Options;
use super::guard::Guard;
use super::walk::{Purpose, Walk};
use crate::{Change, Fingerprint, Manifest, diff};

/// What a function or class depended on at one moment. It keeps what it watches alive.
pub struct Snapshot {
    target: Py<PyAny>,
    options: Options,
    manifest: Manifest,
    /// One for each of the manifest's dependencies.
    values: Vec<Option<Py<PyAny>>>,
    guard: Guard,
}

impl Snapshot {
    /// Walks everything that `target` reaches. One with no Python function behind it counts whole.
    pub fn take(target: &Bound<'_, PyAny>, options: Options) -> PyResult<Self> {
        let walk = Walk::of(target, &options, Purpose::Both, None)?;
        let (manifest, values) = walk.manifest_and_values()?;
        if options.strict {
            refuse_blind_spots(target.py(), &manifest)?;
        }
        let guard = walk.into_guard(&[]);
        Ok(Self { target: target.clone().unbind(), options, manifest, values, guard })
    }

    /// The cache key.
    pub fn fingerprint(&self) -> Fingerprint {
        self.manifest.fingerprint
    }

    /// The dependencies, and the graph that they form.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The live value of the dependency at this index in the manifest, or `None` if it is absent.
    pub fn value(&self, index: usize) -> Option<&Py<PyAny>> {
        self.values.get(index)?.as_ref()
    }

    /// What the snapshot was taken of.
    pub fn target(&self) -> &Py<PyAny> {
        &self.target
    }

    /// False once anything watched has changed. It hashes nothing and runs no user code.
    #[inline]
    pub fn is_current(&self, py: Python<'_>) -> bool {
        self.guard.holds(py)
    }

    /// What differs now, found by a new walk. It also sees changes that the guard does not.
    pub fn changes(&self, py: Python<'_>) -> PyResult<Vec<Change>> {
        let now = Walk::of(self.target.bind(py), &self.options, Purpose::Both, None)?.manifest()?;
        Ok(diff(&self.manifest, &now))
    }

    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.target)?;
        self.values.iter().try_for_each(|value| visit.call(value))?;
        self.options.traverse(visit)?;
        self.guard.traverse(visit)
    }
}

/// The fingerprint that a [`Snapshot`] would have, for less work.
pub fn fingerprint(target: &Bound<'_, PyAny>, options: Options) -> PyResult<Fingerprint> {
    if options.strict {
        return Ok(Snapshot::take(target, options)?.fingerprint());
    }
    Walk::of(target, &options, Purpose::Fingerprint, None)?.into_fingerprint()
}

/// The fingerprint, or `None` if something is opaque. It spares a disk cache the cost of a snapshot.
#[doc(hidden)]
pub fn fingerprint_unless_opaque(
    target: &Bound<'_, PyAny>,
    options: Options,
) -> PyResult<Option<Fingerprint>> {
    let walk = Walk::of(target, &options, Purpose::Fingerprint, None)?;
    (!walk.has_opaque()).then(|| walk.into_fingerprint()).transpose()
}

pub(super) fn refuse_blind_spots(py: Python<'_>, manifest: &Manifest) -> PyResult<()> {
    let mut lines = String::new();
    for entry in manifest.distinct() {
        let (problem, what) = match (&entry.opaque, &entry.unwatched) {
            (Some(what), _) => ("cannot see into", what),
            (_, Some(what)) => ("cannot watch", what),
            _ => continue,
        };
        lines += &format!("\n  {} (in {}): {problem} {what}", entry.name, entry.owner);
    }
    if lines.is_empty() {
        return Ok(());
    }
    let name = &manifest.target.name;
    let message = format!(
        "the snapshot of {name} is incomplete; ignore= leaves a name out, and hashers= stands in for what cannot be seen:{lines}"
    );
    Err(Exception::OpaqueDependency.new_err(py, message))
}
