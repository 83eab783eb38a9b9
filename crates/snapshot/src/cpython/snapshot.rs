//! A fingerprint with its explanation and its guard.

use livescope_digest::Fingerprint;
use livescope_guard::Guard;
use livescope_manifest::{Change, Manifest, diff};
use livescope_qual_names::QualName;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::walk::{Request, Walk};
use super::{Options, blind};

/// What a function or class depended on at one moment. It keeps what it watches alive.
pub struct Snapshot {
    target: Py<PyAny>,
    options: Options,
    manifest: Manifest,
    /// One for each of the manifest's dependencies.
    values: Vec<Option<Py<PyAny>>>,
    objects: Vec<Py<PyAny>>,
    unmatched_ignores: Vec<QualName>,
    searches_strings: bool,
    guard: Guard,
}

impl Snapshot {
    /// Walks everything that `target` reaches. One with no Python function behind it is keyed whole.
    pub fn take(target: &Bound<'_, PyAny>, options: Options) -> PyResult<Self> {
        let walk = Walk::of(target, &options, Request::SNAPSHOT)?;
        let (manifest, values) = walk.manifest()?;
        blind::announce(target, &manifest, &options)?;
        let objects = if options.observed || options.complete { walk.objects() } else { Vec::new() };
        let (unmatched_ignores, searches_strings) = (walk.unmatched_ignores(), walk.searches_strings());
        let guard = walk.into_guard(&[]);
        Ok(Self {
            target: target.clone().unbind(),
            options,
            manifest,
            values,
            objects,
            unmatched_ignores,
            searches_strings,
            guard,
        })
    }

    /// The cache key. That of a blind snapshot equals no other.
    pub fn fingerprint(&self) -> Fingerprint {
        self.manifest.fingerprint
    }

    /// Whether it has met something opaque. It is then never current.
    pub fn is_blind(&self) -> bool {
        self.guard.is_blind()
    }

    /// The dependencies, and the graph that they form.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The live value of the dependency at this index in the manifest, or `None` if it is absent.
    pub fn value(&self, index: usize) -> Option<&Py<PyAny>> {
        self.values.get(index)?.as_ref()
    }

    /// Every object that the key covers, in the order of the walk, but for small scalars and the inner parts of frames
    /// and the like. It is empty without [`Options::observed`] or [`Options::complete`].
    pub fn objects(&self) -> &[Py<PyAny>] {
        &self.objects
    }

    /// The names in [`Options::ignore`] that nothing reached goes by.
    pub fn unmatched_ignores(&self) -> &[QualName] {
        &self.unmatched_ignores
    }

    /// Whether a string among the arguments could name a global, as in `frame.query(text)`. A key must then be taken
    /// with the strings in [`Options::args`].
    pub fn searches_strings(&self) -> bool {
        self.searches_strings
    }

    /// What the snapshot was taken of.
    pub fn target(&self) -> &Py<PyAny> {
        &self.target
    }

    /// True only if a new snapshot would have the same fingerprint.
    #[inline]
    pub fn is_current(&self, py: Python<'_>) -> PyResult<bool> {
        self.guard.holds(py)
    }

    /// What differs now, found by a new walk.
    pub fn changes(&self, py: Python<'_>) -> PyResult<Vec<Change>> {
        let (now, _) = Walk::of(self.target.bind(py), &self.options, Request::MANIFEST)?.manifest()?;
        Ok(diff(&self.manifest, &now))
    }

    /// Shows the collector the objects held.
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.target)?;
        for object in self.values.iter().flatten().chain(&self.objects) {
            visit.call(object)?;
        }
        self.options.traverse(visit)?;
        self.guard.traverse(visit)
    }
}

/// The fingerprint that a [`Snapshot`] would have, for less work.
pub fn fingerprint(target: &Bound<'_, PyAny>, options: Options) -> PyResult<Fingerprint> {
    if !options.strict {
        let walk = Walk::of(target, &options, Request::FINGERPRINT)?;
        if !walk.is_blind() || options.quiet {
            return walk.into_fingerprint();
        }
    }
    // The error or the warning needs the names in the manifest.
    Ok(Snapshot::take(target, options)?.fingerprint())
}
