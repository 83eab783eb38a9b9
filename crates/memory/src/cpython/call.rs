//! One call of a cached function, and its key.

use std::ffi::OsString;
use std::path::Path;

use livescope_observe::{Digest, unobserved};
use livescope_runtime::enter;
use livescope_snapshot::cpython::Options;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::binding::{Binding, without_memory_maps};
use super::keys::{self, Held};
use super::recording::Recording;
use super::{Function, Object};
use crate::entry::{CHANGES, digest_of};

/// One call of a cached function.
#[pyclass(module = "livescope._native.memory")]
pub struct Call {
    pub(super) key: CallKey,
    recording: Option<Recording>,
}

pub(super) struct CallKey {
    pub function: Py<Function>,
    /// The Python function, or else the callable.
    pub callee: Py<PyAny>,
    names_parameters: bool,
    scalars: Digest,
    /// Pairs of a name and a value.
    pub scalar_values: Py<PyTuple>,
    /// The other arguments by name, and the same as the key sees them.
    pub objects: Py<PyDict>,
    keyed_objects: Py<PyDict>,
    /// Of the function and the objects. A hit rarely needs it.
    snapshot: Option<Py<Held>>,
    pub digest: Digest,
    /// What was wrong with an entry that would have been a hit.
    pub damage: Option<String>,
}

impl Call {
    pub(super) fn new<'py>(
        function: &Bound<'py, Function>,
        callable: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Self> {
        let (py, cached) = (function.py(), function.get());
        let mut binding = Binding::of(callable, args, kwargs, &cached.ignored)?;
        let callee = binding.function.take().map_or_else(|| callable.clone(), Bound::into_any);
        let alone = binding.objects.is_empty().then(|| cached.snapshot_alone(&callee, true)).transpose()?;
        // A string may name a global, as in `frame.query(text)`. Only a walk that is given it finds that.
        if alone.as_ref().is_none_or(|alone| alone.get().inner.searches_strings()) {
            binding.treat_strings_as_objects()?;
        }
        let keyed_objects = if cached.settings.maps_memory {
            without_memory_maps(&binding.objects)?
        } else {
            binding.objects.clone()
        };
        let scalars = PyTuple::new(py, binding.scalars)?;
        let mut key = CallKey {
            function: function.clone().unbind(),
            snapshot: alone.filter(|_| binding.objects.is_empty()),
            callee: callee.unbind(),
            names_parameters: binding.names_parameters,
            scalars: keys::of_scalars(&scalars, &cached.settings.options)?,
            scalar_values: scalars.unbind(),
            objects: binding.objects.unbind(),
            keyed_objects: keyed_objects.unbind(),
            digest: Digest::default(),
            damage: None,
        };
        let rest = match &key.snapshot {
            Some(snapshot) => snapshot.get().digest(),
            None => key.target(py).and_then(|(target, options)| keys::digest(&target, options))?,
        };
        key.digest = digest_of(&(rest, key.scalars));
        Ok(Self { key, recording: None })
    }
}

impl CallKey {
    fn target<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Options)> {
        let mut options = self.function.get().options(py, true);
        if !self.names_parameters {
            return Ok(((&self.callee, &self.keyed_objects).into_pyobject(py)?.into_any(), options));
        }
        for (name, value) in self.keyed_objects.bind(py) {
            options.args.push((name.cast_into()?.unbind(), value.unbind()));
        }
        Ok((self.callee.bind(py).clone(), options))
    }

    pub fn snapshot(&mut self, py: Python<'_>) -> PyResult<Py<Held>> {
        if let Some(snapshot) = &self.snapshot {
            return Ok(snapshot.clone_ref(py));
        }
        let (target, options) = self.target(py)?;
        let snapshot = Held::take(&target, options)?;
        // Another thread may have changed a value since the first key was taken.
        self.digest = digest_of(&(snapshot.get().digest(), self.scalars));
        Ok(self.snapshot.insert(snapshot).clone_ref(py))
    }

    /// Tells calls apart by their arguments, whatever the function's code and values are.
    pub fn arguments(&mut self, py: Python<'_>) -> PyResult<Digest> {
        let snapshot = self.snapshot(py)?;
        let objects = self.keyed_objects.bind(py);
        let mut digests = Vec::new();
        if self.names_parameters {
            // These digests leave out what the methods of an argument read, so an edit there keeps the call.
            for dependency in &snapshot.get().inner.manifest().dependencies {
                if dependency.kind == livescope_manifest::DependencyKind::Parameter
                    && objects.contains(&dependency.name)?
                {
                    digests.push(digest_of(&(&dependency.name, dependency.digest)));
                }
            }
        }
        if digests.len() != objects.len() {
            digests = vec![keys::digest(objects, keys::quiet(py, &self.function.get().settings.options))?];
        }
        digests.sort_unstable();
        Ok(digest_of(&(self.scalars, digests)))
    }

    /// An entry's folder, relative to its function's.
    pub fn entry_id(&self, folder: &Path) -> OsString {
        folder.strip_prefix(&self.function.get().folder.path).unwrap_or(folder).into()
    }
}

#[pymethods]
impl Call {
    /// The entry that this call would hit. `is_valid(entry)` may turn one down.
    fn find(&mut self, is_valid: &Object<'_>) -> PyResult<Option<OsString>> {
        enter()?;
        let hit = unobserved(|| self.key.find(is_valid))?;
        Ok(hit.map(|hit| self.key.entry_id(&hit.folder)))
    }

    /// Makes a hit, with the effects that the run had, and gives `(entry, result)`. `load(entry)` reads a result.
    fn hit<'py>(
        &mut self,
        is_valid: &Object<'py>,
        load: &Object<'py>,
    ) -> PyResult<Option<(OsString, Object<'py>)>> {
        enter()?;
        let Some(hit) = unobserved(|| self.key.find(is_valid))? else { return Ok(None) };
        let id = self.key.entry_id(&hit.folder);
        Ok(self.key.replay(hit, load)?.map(|result| (id, result)))
    }

    /// What was wrong with an entry that would have been a hit.
    #[getter]
    fn damage(&self) -> Option<&str> {
        self.key.damage.as_deref()
    }

    /// Why the call would run. It is empty for a hit.
    fn explain(&mut self, is_valid: &Object<'_>) -> PyResult<Vec<String>> {
        enter()?;
        unobserved(|| self.key.explain(is_valid))
    }

    /// Starts to observe the run.
    fn __enter__(&mut self, py: Python<'_>) -> PyResult<()> {
        enter()?;
        self.recording = Recording::begin(py, &mut self.key)?;
        Ok(())
    }

    fn __exit__(&mut self, error: &Object<'_>, _value: &Object<'_>, _traceback: &Object<'_>) -> PyResult<()> {
        enter()?;
        if let Some(mut recording) = self.recording.take().filter(|_| error.is_none()) {
            recording.finish(error.py(), &self.key)?;
            self.recording = Some(recording);
        }
        Ok(())
    }

    /// Stores the run's result and gives the entry, or warns and gives `None`. `write(folder, seconds)` writes the result.
    ///
    /// With the entry comes whether the result holds parts of the arguments, so that a loaded copy would not do.
    fn store(&mut self, result: &Object<'_>, write: &Object<'_>) -> PyResult<Option<(OsString, bool)>> {
        enter()?;
        let Some(recording) = self.recording.take() else { return Ok(None) };
        let folder = unobserved(|| recording.store(&self.key, result, write))?;
        Ok(folder.map(|folder| (self.key.entry_id(&folder), folder.join(CHANGES).exists())))
    }
}
