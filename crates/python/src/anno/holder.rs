//! The object in which a node keeps its annotations.
//!
//! A node of `Resolution.tree` starts with no dictionary, and computes each annotation from its [`Pending`]. The
//! first change gives it a dictionary. A value in a dictionary may also be a `Pending`, which is replaced when it
//! is read.

use livescope_runtime::Once;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyIterator, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::keys::{Key, KeySet, Keys};
use super::lazy::Pending;

type Object<'py> = Bound<'py, PyAny>;

/// What the `live_values` pass sets.
const INFERRED_KEYS: KeySet = KeySet::of(&[Key::LiveValue, Key::ValueName, Key::Class, Key::ClassName]);

/// These annotations hold the running program's objects, so a deep copy of the tree must share them.
const LIVE_KEYS: KeySet = KeySet::of(&[Key::LiveValue, Key::Class, Key::Reference]);

/// The annotations of one node, by key.
#[pyclass(frozen, mapping, module = "livescope.anno")]
pub struct Annotations {
    entries: Once<Py<PyDict>>,
    /// What the `live_values` pass last wrote. A later run must not mistake it for the caller's declarations.
    inferred: Once<Py<PyDict>>,
    pending: Option<Pending>,
}

impl Annotations {
    #[inline]
    pub fn pending(pending: Pending) -> Self {
        Self { entries: Once::new(), inferred: Once::new(), pending: Some(pending) }
    }

    pub(super) fn get<'py>(&self, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let py = key.py();
        if let Some(pending) = self.unchanged(py) {
            return match Keys::get(py)?.find(key) {
                Some(key) if pending.has(py, key)? => pending.value(py, key).map(Some),
                Some(_) => Ok(None),
                None => key.hash().map(|_| None),
            };
        }
        let entries = self.entries(py)?;
        let Some(value) = entries.get_item(key)? else { return Ok(None) };
        let Ok(pending) = value.cast_exact::<Pending>() else { return Ok(Some(value)) };
        let Some(known) = Keys::get(py)?.find(key) else { return Ok(Some(value)) };
        let value = pending.get().value(py, known)?;
        entries.set_item(key, &value)?;
        Ok(Some(value))
    }

    pub(super) fn key_set<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        match self.unchanged(py) {
            Some(pending) => Keys::get(py)?.frozenset(py, pending.keys(py)?),
            None => PyFrozenSet::new(py, self.entries(py)?.keys()),
        }
    }

    /// The dictionary, some of whose values may be [`Pending`].
    #[inline]
    pub(super) fn entries<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyDict>> {
        Ok(self.entries.get_or_try_init(py, || self.first_entries(py))?.bind(py))
    }

    pub(super) fn inferred<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyDict>> {
        self.entries(py)?;
        Ok(self.inferred.get_or_init(py, || PyDict::new(py).unbind()).bind(py))
    }

    #[inline]
    fn unchanged(&self, py: Python<'_>) -> Option<&Pending> {
        self.pending.as_ref().filter(|_| self.entries.get(py).is_none())
    }

    fn first_entries(&self, py: Python<'_>) -> PyResult<Py<PyDict>> {
        let (keys, entries) = (Keys::get(py)?, PyDict::new(py));
        let pending = self.pending.as_ref().expect("a holder has entries or is pending");
        let stand_in = Bound::new(py, pending.clone_ref(py))?.into_any();
        for key in pending.keys(py)?.iter() {
            let mut value = stand_in.clone();
            if INFERRED_KEYS.contains(key) {
                let inferred = self.inferred.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
                value = inferred.set_default_with_result(keys.object(py, key), pending.value(py, key)?)?.1;
            }
            entries.set_item(keys.object(py, key), value)?;
        }
        Ok(entries.unbind())
    }

    /// The dictionary, with nothing left pending.
    fn whole<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyDict>> {
        self.entries(py)?.keys().iter().try_for_each(|key| self.get(&key).map(drop))?;
        self.entries(py)
    }
}

#[pymethods]
impl Annotations {
    #[new]
    pub fn new(entries: Bound<'_, PyDict>) -> Self {
        let this = Self { entries: Once::new(), inferred: Once::new(), pending: None };
        this.entries.get_or_init(entries.py(), || entries.unbind());
        this
    }

    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        self.get(key)?.ok_or_else(|| PyKeyError::new_err((key.clone().unbind(),)))
    }

    fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
        self.entries(key.py())?.set_item(key, value)
    }

    fn __delitem__(&self, key: &Object<'_>) -> PyResult<()> {
        self.entries(key.py())?.del_item(key)
    }

    pub(super) fn __contains__(&self, key: &Object<'_>) -> PyResult<bool> {
        let py = key.py();
        let Some(pending) = self.unchanged(py) else { return self.entries(py)?.contains(key) };
        Keys::get(py)?.find(key).map_or_else(|| key.hash().map(|_| false), |key| pending.has(py, key))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.entries(py)?.len())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.entries(py)?.try_iter()
    }

    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.entries(py)?.call_method0("keys")
    }

    fn items<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.whole(py)?.call_method0("items")
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Annotations({})", self.whole(py)?.repr()?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyDict>,))> {
        Ok((py.get_type::<Self>(), (self.whole(py)?.copy()?,)))
    }

    fn __deepcopy__(&self, memo: &Object<'_>) -> PyResult<Self> {
        let py = memo.py();
        if let Some(pending) = self.unchanged(py) {
            return Ok(Self::pending(pending.clone_ref(py)));
        }
        let (deepcopy, copied) = (py.import("copy")?.getattr("deepcopy")?, PyDict::new(py));
        for (key, value) in self.entries(py)?.copy()? {
            let is_shared = value.is_exact_instance_of::<Pending>()
                || Keys::get(py)?.find(&key).is_some_and(|key| LIVE_KEYS.contains(key));
            copied.set_item(key, if is_shared { value } else { deepcopy.call1((value, memo))? })?;
        }
        let twin = Self::new(copied);
        if let Some(inferred) = self.inferred.get(py) {
            twin.inferred(py)?.update(inferred.bind(py).as_mapping())?;
        }
        Ok(twin)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.pending.as_ref().map(|pending| &pending.analysis))?;
        visit.call(self.entries.traversed())?;
        visit.call(self.inferred.traversed())
    }
}
