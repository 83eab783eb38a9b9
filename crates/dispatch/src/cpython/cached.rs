//! Results of a transform, kept for as long as the guards of the functions that it was given hold.

use std::sync::Arc;

use livescope_runtime::{Turn, enter, intern, method_parts};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::entry::Entry;
use super::guard::GuardPool;
use super::key::{Identity, KeyParts};
use super::store::ResultStore;
use super::table::Table;
use super::vectorcall::{self, Arguments, FastCall, Slot};
use super::{GuardMaker, Object, Role};

/// A transform whose results are kept until anything that its function arguments use changes.
#[pyclass(frozen, dict, weakref, generic, immutable_type, module = "livescope")]
pub struct Cached {
    transform: Py<PyAny>,
    guards: GuardPool,
    table: Arc<Table>,
    /// Owns the entries of targets that are not functions, such as classes.
    store: Py<ResultStore>,
    vectorcall: Slot<Self>,
}

// The guard maker is a trait object, which hides this. It is only ever read.
impl std::panic::UnwindSafe for Cached {}

impl Cached {
    /// Wraps `transform(function, *options)`. `maxsize` bounds the results kept; `None` is no bound.
    pub fn wrap<'py>(
        transform: &Bound<'py, PyAny>,
        maxsize: Option<usize>,
        options: impl GuardMaker,
    ) -> PyResult<Bound<'py, Self>> {
        let py = transform.py();
        if !transform.is_callable() {
            let found = transform.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "cached expects a callable, not '{found}'; options go by keyword"
            )));
        }
        let cached = Self {
            transform: transform.clone().unbind(),
            guards: GuardPool::new(Box::new(options)),
            table: Arc::new(Table::new(maxsize)),
            store: Py::new(py, ResultStore::default())?,
            vectorcall: Slot::new(),
        };
        let cached = Bound::new(py, cached)?;
        vectorcall::enable(&cached);
        py.import("functools")?.call_method1("update_wrapper", (&cached, transform))?;
        Ok(cached)
    }

    /// The transform that it wraps.
    pub fn transform<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.transform.bind(py)
    }

    #[inline(always)]
    fn find<'py>(&self, target: &Object<'py>, parts: &KeyParts<'py>) -> PyResult<Option<Object<'py>>> {
        let py = target.py();
        self.table.find(py, parts.key(Identity::of(target)?), parts, |shared| shared.guard.holds(py))
    }

    #[cold]
    fn miss<'py>(
        &self,
        target: &Object<'py>,
        parts: &KeyParts<'py>,
        run: impl FnOnce() -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, key) = (target.py(), parts.key(Identity::of(target)?));
        loop {
            // Making a guard may import, so it comes before any thread is made to wait for this one.
            let target_guard = self.guards.current(target, Role::CachedTarget)?;
            let argument_guards = self.guards.current_among(parts.values.to_vec(), Role::CachedArgument)?;
            let turn = self.table.take_turn(py, key)?;
            if let Some(result) = self.find(target, parts)? {
                return Ok(result);
            }
            if matches!(turn, Turn::Waited) {
                continue;
            }
            self.table.count_miss();
            if let Some(stale) = self.table.entry(py, key, parts)? {
                self.table.discard_stale(py, stale);
            }
            let result = run()?;
            let (function, receiver) = method_parts(target)?.unzip();
            let function = function.as_ref().unwrap_or(target);
            let store = function.cast().map_or_else(|_| Ok(self.store.bind(py).clone()), ResultStore::of)?;
            let mut entry =
                Entry::new((key, parts), &result, target_guard, argument_guards, &self.table, store.get());
            [function].into_iter().chain(&receiver).try_for_each(|object| entry.discard_with(object))?;
            // A transform that calls itself has left a result for the same call.
            self.table.discard(py, key, parts)?;
            self.table.insert(py, entry);
            return Ok(result);
        }
    }
}

/// Puts every argument but the first into `parts`, and returns the first.
#[inline]
fn split<'a, 'py>(arguments: Arguments<'a, 'py>, parts: &mut KeyParts<'py>) -> PyResult<&'a Object<'py>> {
    let Some((target, options)) = arguments.positional.split_first() else {
        return Err(PyTypeError::new_err(
            "a cached transform takes the function as its first positional argument",
        ));
    };
    if !options.is_empty() || !arguments.names.is_empty() {
        enter()?;
        options.iter().try_for_each(|option| parts.push(option.clone()))?;
        for (name, option) in arguments.sorted_keywords()? {
            parts.push(name.clone())?;
            parts.push(option.clone())?;
        }
        parts.push_count(target.py(), options.len())?;
    }
    Ok(target)
}

impl FastCall for Cached {
    fn slot(&self) -> &Slot<Self> {
        &self.vectorcall
    }

    #[inline]
    fn try_hit<'py>(&self, _py: Python<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        let mut parts = KeyParts::default();
        self.find(split(arguments, &mut parts)?, &parts)
    }
}

#[pymethods]
impl Cached {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        Arguments::with(args, kwargs, |arguments| {
            let mut parts = KeyParts::default();
            let target = split(arguments, &mut parts)?;
            self.miss(target, &parts, || self.transform(args.py()).call(args, kwargs))
        })
    }

    /// The hits, the misses, the bound and the number of results kept, as for `functools.lru_cache`.
    fn cache_info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.table.info(py)
    }

    /// Drops every result, and sets the counts to zero.
    fn cache_clear(&self, py: Python<'_>) {
        self.table.clear(py);
    }

    /// It pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<cached {}>", self.transform(py).repr()?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.transform)?;
        visit.call(&self.store)?;
        self.guards.maker.traverse(visit)
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        Python::try_attach(|py| self.table.clear(py));
    }
}
