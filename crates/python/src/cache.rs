//! `livescope.cache`.

use livescope::cache::cpython::{Buckets, code_key, unbound_key};
use livescope_runtime::{enter, intern};
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<TransformedFnCache>()?;
    module.add_class::<CodeObjectCache>()?;
    module.add_class::<UnboundInstanceCache>()
}

/// A dictionary for each key that `_get_key` gives. Keys are held weakly and compared by identity.
#[pyclass(
    frozen,
    subclass,
    mapping,
    immutable_type,
    name = "_TransformedFnCache",
    module = "livescope.cache"
)]
#[derive(Default)]
struct TransformedFnCache(Buckets);

#[pymethods]
impl TransformedFnCache {
    // A subclass's `__init__` may take anything.
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "()")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    fn __init__(&self) {}

    /// The object under which `entity` is cached.
    fn _get_key(&self, entity: &Bound<'_, PyAny>) -> PyResult<()> {
        let _ = entity;
        Err(PyNotImplementedError::new_err("a subclass must override _get_key"))
    }

    /// Whether `self[entity]` holds `subkey`. It makes no bucket.
    fn has(slf: &Bound<'_, Self>, entity: &Bound<'_, PyAny>, subkey: &Bound<'_, PyAny>) -> PyResult<bool> {
        slf.get().0.has(&key(slf, entity)?, subkey)
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, entity: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        slf.get().0.bucket(&key(slf, entity)?)
    }

    fn __len__(&self, py: Python<'_>) -> usize {
        self.0.count(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(visit)
    }
}

/// The two classes here are immutable, so only a subclass can have another `_get_key`.
#[inline]
fn key<'py>(
    cache: &Bound<'py, TransformedFnCache>,
    entity: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    if cache.is_exact_instance_of::<CodeObjectCache>() {
        code_key(entity)
    } else if cache.is_exact_instance_of::<UnboundInstanceCache>() {
        unbound_key(entity)
    } else {
        enter()?;
        cache.call_method1(intern!(cache.py(), "_get_key"), (entity,))
    }
}

/// A cache keyed by code object, which closures made in a loop and bound methods share.
#[pyclass(frozen, subclass, immutable_type, extends = TransformedFnCache, module = "livescope.cache")]
struct CodeObjectCache;

#[pymethods]
impl CodeObjectCache {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "()")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(TransformedFnCache::default()).add_subclass(Self)
    }

    /// `entity.__code__`, or `entity` if it has none.
    fn _get_key<'py>(&self, entity: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        code_key(entity)
    }
}

/// A cache keyed by function object, which the bound methods of one function share.
#[pyclass(frozen, subclass, immutable_type, extends = TransformedFnCache, module = "livescope.cache")]
struct UnboundInstanceCache;

#[pymethods]
impl UnboundInstanceCache {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "()")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(TransformedFnCache::default()).add_subclass(Self)
    }

    /// The function of a bound method, or else `entity`.
    fn _get_key<'py>(&self, entity: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        unbound_key(entity)
    }
}
