//! Results of a transform, kept for as long as the function's snapshot is current.

mod arguments;
mod entry;
mod shelf;
mod table;
mod vectorcall;

use std::sync::Arc;

use livescope_runtime::{Once, Turn, intern, take_turn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFunction, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::Options;
use super::guard::Guard;
use super::snapshot::refuse_blind_spots;
use super::walk::{Purpose, Walk};
use arguments::Call;
use entry::Entry;
use shelf::Shelf;
use table::Table;

/// A transform whose results are kept until anything that the function uses changes.
#[pyclass(frozen, dict, weakref, generic, immutable_type, module = "livescope")]
pub struct Cached {
    transform: Py<PyAny>,
    options: Options,
    table: Arc<Table>,
    /// Holds the entries for callables that have no function to hold them.
    shelf: Py<Shelf>,
    vectorcall: pyo3::ffi::vectorcallfunc,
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
        let (table, shelf) = (Arc::new(Table::new(maxsize)), Py::new(py, Shelf::default())?);
        let cached = Bound::new(
            py,
            Self {
                transform: transform.clone().unbind(),
                options,
                table,
                shelf,
                vectorcall: vectorcall::call,
            },
        )?;
        vectorcall::enable(&cached);
        py.import("functools")?.call_method1("update_wrapper", (&cached, transform))?;
        Ok(cached)
    }

    /// Out of line, so that the walk is off the stack while a recursive transform runs.
    #[inline(never)]
    fn guard_for(&self, call: &Call<'_, '_>) -> PyResult<Guard> {
        let purpose = if self.options.strict { Purpose::Both } else { Purpose::Guard };
        let walk =
            Walk::of(call.target, &self.options, purpose, !call.target.is_instance_of::<PyFunction>())?;
        if self.options.strict {
            refuse_blind_spots(call.target.py(), &walk.manifest()?)?;
        }
        Ok(walk.into_guard(&[call.key.function, call.key.receiver]))
    }

    #[cold]
    fn miss<'py>(&self, call: &Call<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        let py = call.target.py();
        loop {
            // The walk may import, so it comes before any thread is made to wait for this one.
            let guard = self.guard_for(call)?;
            let turn = take_turn(py, call.key.within(Arc::as_ptr(&self.table).addr()))?;
            if let Some(result) = self.table.find(call)? {
                return Ok(result);
            }
            if matches!(turn, Turn::Waited) {
                continue;
            }
            self.table.count_miss();
            // A stale result may hold much memory, and the transform may fail.
            self.table.discard(call)?;
            let result =
                self.transform.bind(py).call(PyTuple::new(py, call.args)?, call.keywords.as_ref())?;
            let shelf = call.function.cast().map_or_else(|_| Ok(self.shelf.bind(py).clone()), Shelf::of)?;
            // A transform that calls itself has left a result for the same call.
            self.table.discard(call)?;
            self.table.insert(py, Entry::new(call, guard, &result, &self.table, shelf.get())?);
            return Ok(result);
        }
    }
}

#[pymethods]
impl Cached {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let call = Call::new(args.as_slice(), kwargs)?;
        self.table.find(&call)?.map_or_else(|| self.miss(&call), Ok)
    }

    /// The hits, the misses, the bound and the number of results kept, as for `functools.lru_cache`.
    fn cache_info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static CLASS: Once<Py<PyAny>> = Once::new();
        let class = CLASS.get_or_try_init(py, || {
            let (fields, module) =
                ("hits misses maxsize currsize", [("module", "livescope")].into_py_dict(py)?);
            py.import("collections")?
                .call_method("namedtuple", ("CacheInfo", fields), Some(&module))
                .map(Bound::unbind)
        })?;
        class.bind(py).call1(self.table.statistics(py))
    }

    /// Drops every result, and sets the counts to zero.
    fn cache_clear(&self, py: Python<'_>) {
        self.table.clear(py);
    }

    /// It pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<cached {}>", self.transform.bind(py).repr()?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.transform)?;
        visit.call(&self.shelf)?;
        self.options.traverse(visit)
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        Python::try_attach(|py| self.table.clear(py));
    }
}

/// The transform inside `object`, if that is a [`Cached`].
pub(super) fn transform_of<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    Some(object.cast::<Cached>().ok()?.get().transform.bind(object.py()).clone())
}
