//! Results of a transform, kept for as long as the guards of the functions that it was given hold.

use livescope_runtime::{enter, intern, method_parts};
use livescope_snapshot::cpython::{Options, Role};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::cache::{Cache, Lookup};
use super::key::{Identity, KeyParts};
use super::store::ResultStore;
use super::table::Query;
use super::vectorcall::{self, Arguments, FastCall, Slot};

/// A transform whose results are kept until anything that it or its arguments use changes.
#[pyclass(frozen, dict, weakref, generic, immutable_type, module = "livescope")]
pub struct Cached {
    cache: Cache,
    vectorcall: Slot<Self>,
}

impl Cached {
    /// Wraps `transform(function, *options)`. `maxsize` bounds the results kept; `None` is no bound.
    pub fn wrap<'py>(
        transform: &Bound<'py, PyAny>,
        maxsize: Option<usize>,
        options: Options,
    ) -> PyResult<Bound<'py, Self>> {
        let py = transform.py();
        if !transform.is_callable() {
            let found = transform.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "cached expects a callable, not '{found}'; options go by keyword"
            )));
        }
        let cache = Cache::new(transform, maxsize, options)?;
        let cached = Bound::new(py, Self { cache, vectorcall: Slot::new() })?;
        vectorcall::enable(&cached);
        py.import("functools")?.call_method1("update_wrapper", (&cached, transform))?;
        Ok(cached)
    }

    fn call<'py>(
        &self,
        target: &Object<'py>,
        parts: &KeyParts<'py>,
        run: impl FnOnce(&Object<'py>) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (request, _turn) = loop {
            let target = (Identity::of(target)?, self.cache.guard(target, Role::CachedTarget)?);
            let request = self.cache.request(target, parts, (0..parts.values.len(), Role::CachedArgument))?;
            match self.cache.look_up(&request)? {
                Lookup::Hit(result) => return Ok(result),
                Lookup::Retry => {}
                Lookup::Miss { turn, .. } => break (request, turn),
            }
        };
        let result = self.cache.run(&request, run)?;
        if !request.is_blind() {
            let (function, receiver) = method_parts(target)?.unzip();
            let function = function.as_ref().unwrap_or(target);
            let store = match function.cast() {
                Ok(function) => ResultStore::of(function)?,
                Err(_) => self.cache.store.bind(target.py()).clone(),
            };
            let owners: Vec<_> = [function].into_iter().chain(&receiver).collect();
            self.cache.keep(request, &result, store.get(), &owners)?;
        }
        Ok(result)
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
        push_options(options, arguments, parts)?;
    }
    Ok(target)
}

#[inline(never)]
fn push_options<'py>(
    options: &[Object<'py>],
    arguments: Arguments<'_, 'py>,
    parts: &mut KeyParts<'py>,
) -> PyResult<()> {
    parts.push_number(arguments.positional[0].py(), options.len() as isize);
    parts.values.extend(options.iter().cloned());
    if !arguments.names.is_empty() {
        for (name, option) in arguments.sorted_keywords()? {
            parts.values.extend([name.clone(), option.clone()]);
        }
    }
    Ok(())
}

impl FastCall for Cached {
    fn slot(&self) -> &Slot<Self> {
        &self.vectorcall
    }

    #[inline]
    fn try_hit<'py>(&self, py: Python<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        let Some(settings) = self.cache.compiler.unchanged_settings(py)? else { return Ok(None) };
        let mut parts = KeyParts::default();
        let target = Identity::of(split(arguments, &mut parts)?)?;
        self.cache.table.find(py, Query { target, is_target_checked: false, parts: &parts, settings })
    }
}

#[pymethods]
impl Cached {
    /// For a snapshot that reaches it: the function, the settings and the compiler that stand for it.
    fn _key_parts(&self) -> (&Py<PyAny>, Option<()>, Option<()>) {
        (&self.cache.compiler.callable, None, None)
    }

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
            self.call(target, &parts, |transform| transform.call(args, kwargs))
        })
    }

    /// The hits, the misses, the bound and the number of results kept, as for `functools.lru_cache`.
    fn cache_info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.cache.table.info(py)
    }

    /// Drops every result, and sets the counts to zero.
    fn cache_clear(&self, py: Python<'_>) {
        self.cache.clear(py);
    }

    /// It pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<cached {}>", self.cache.compiler.callable.bind(py).repr()?.to_string_lossy()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.cache.traverse(visit)
    }

    fn __clear__(&self, py: Python<'_>) {
        self.cache.clear(py);
    }
}
