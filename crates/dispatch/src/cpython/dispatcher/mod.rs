//! Binding a call, finding the code that was compiled for it, and calling that, in one step.
//!
//! ```python
//! def add(x, n, BLOCK=8): ...
//! kernel = Dispatcher(add, compile, static=["BLOCK"], describe={np.ndarray: ("dtype",)})
//! kernel(array, 5)  # compile(add, {"x": (np.ndarray, float64), "n": int, "BLOCK": 8})(array, 5)
//! ```
//!
//! A *spec* is what the compiler is told about one argument, and a *specialisation* is the code compiled for one
//! set of specs. A *generation* lasts while the guard of `add` holds, and all its specialisations share that guard.

mod describers;
mod describing;
mod parameters;
mod reasons;
mod specs;

use livescope_runtime::{Lock, Once, bind_like_function, enter, intern};
use livescope_snapshot::cpython::{Options, Role};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::Object;
use super::cache::{Cache, Lookup};
use super::compiler::Settings;
use super::entry::OnDeath;
use super::key::Identity;
use super::shared_guard::{SharedGuard, changes};
use super::store::ResultStore;
use super::table::Query;
use super::vectorcall::{self, Arguments, FastCall, Slot};
use describers::{Describers, names_in};
use parameters::Parameters;
use reasons::Reasons;
use specs::{BoundCall, Specs};

/// Reads the keywords of `Dispatcher(...)` that are options of a snapshot.
type ReadOptions = fn(&Bound<'_, PyDict>) -> PyResult<Options>;

static READ_OPTIONS: Once<ReadOptions> = Once::new();

/// Calls `compile(fn, specs)` once for each kind of arguments, and again when anything that either uses has changed.
#[pyclass(frozen, dict, weakref, generic, immutable_type, module = "livescope")]
pub struct Dispatcher {
    function: Py<PyAny>,
    static_names: Vec<String>,
    describers: Describers,
    generation: Lock<Option<Py<Generation>>>,
    cache: Cache,
    reasons: Lock<Reasons>,
    vectorcall: Slot<Self>,
}

/// The parameters are read again with each guard, since a function's code and defaults can be replaced.
#[pyclass(frozen, module = "livescope")]
struct Generation {
    guard: Py<SharedGuard>,
    parameters: Parameters,
}

#[pymethods]
impl Generation {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.guard)?;
        self.parameters.traverse(visit)
    }
}

impl Generation {
    /// Entries go by their generation's guard, so that a call never finds one of another generation.
    #[inline(always)]
    fn identity(&self, py: Python<'_>) -> PyResult<Identity> {
        Identity::of(self.guard.bind(py))
    }
}

impl Dispatcher {
    /// A dispatcher for `function`. `describe` maps classes to attribute names or to functions.
    /// `maxsize` bounds the specialisations kept; `None` is no bound.
    pub fn wrap<'py>(
        function: &Bound<'py, PyAny>,
        compile: &Bound<'py, PyAny>,
        static_names: Vec<String>,
        describe: Option<&Bound<'py, PyAny>>,
        maxsize: Option<usize>,
        options: Options,
    ) -> PyResult<Bound<'py, Self>> {
        let py = function.py();
        enter()?;
        for (name, given) in [("fn", function), ("compile", compile)] {
            if !given.is_callable() {
                let found = given.get_type().name()?;
                return Err(PyTypeError::new_err(format!(
                    "Dispatcher's {name} must be callable, not '{found}'"
                )));
            }
        }
        // An unknown name in `static` is refused now. The guard waits for the first call: as a decorator, this
        // runs before the rest of the module has.
        Parameters::of(function, &static_names)?;
        let dispatcher = Self {
            function: function.clone().unbind(),
            static_names,
            describers: describe.map(Describers::read).transpose()?.unwrap_or_default(),
            generation: Lock::default(),
            cache: Cache::new(compile, maxsize, options)?,
            reasons: Lock::default(),
            vectorcall: Slot::new(),
        };
        let dispatcher = Bound::new(py, dispatcher)?;
        vectorcall::enable(&dispatcher);
        py.import("functools")?.call_method1("update_wrapper", (&dispatcher, function))?;
        Ok(dispatcher)
    }

    /// Lets Python code make dispatchers. The extension module calls it once.
    #[doc(hidden)]
    pub fn prepare(py: Python<'_>, read: ReadOptions) {
        // PyO3 makes a class on first use, under a lock that a fork on another thread would leave held in the child.
        drop([py.get_type::<Generation>(), py.get_type::<SharedGuard>(), py.get_type::<Settings>()]);
        drop([py.get_type::<ResultStore>(), py.get_type::<OnDeath>()]);
        READ_OPTIONS.get_or_init(py, || read);
    }

    #[inline]
    fn latest_generation<'py>(&self, py: Python<'py>) -> Option<Bound<'py, Generation>> {
        self.generation.with(py, |latest| Some(latest.as_ref()?.bind(py).clone()))
    }

    /// The latest generation, or a new one if that is stale. Threads that come together end up with the same one.
    fn current_generation<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Generation>> {
        loop {
            let old = self.latest_generation(py);
            if let Some(old) = &old
                && old.get().guard.get().guard.holds(py)?
            {
                return Ok(old.clone());
            }
            let guard = self.cache.guard(self.function.bind(py), Role::DispatcherTarget)?;
            let changes =
                old.as_ref().map(|old| changes(&old.get().guard.get().manifest, &guard.get().manifest));
            let parameters = Parameters::of(self.function.bind(py), &self.static_names)?;
            let new = Bound::new(py, Generation { guard: guard.unbind(), parameters })?;
            let replaced = self.generation.with(py, |latest| {
                let is_still_old = latest.as_ref().map(Py::as_ptr) == old.as_ref().map(Bound::as_ptr);
                is_still_old.then(|| latest.replace(new.clone().unbind()))
            });
            if let Some(replaced) = replaced {
                self.reasons.with(py, |reasons| reasons.function_changes = changes);
                replaced.inspect(|old| self.cache.table.discard_guarded_by(py, old.get().guard.get()));
                return Ok(new);
            }
        }
    }

    /// The code for a call that has been bound, compiled now if need be. `None` after waiting for another thread.
    fn specialisation<'py>(
        &self,
        generation: &Bound<'py, Generation>,
        call: &BoundCall<'_, 'py>,
        specs: Specs<'py>,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, guard) = (generation.py(), generation.get().guard.bind(generation.py()).clone());
        let target = (generation.get().identity(py)?, guard);
        let mut request =
            self.cache.request(target, &call.parts, (specs.static_parts, Role::DispatcherArgument))?;
        if let Some(changes) = request.compiler_changes.take() {
            self.reasons.with(py, |reasons| reasons.compiler_changes = Some(changes));
        }
        let (_turn, argument_changes) = match self.cache.look_up(&request)? {
            Lookup::Hit(compiled) => return Ok(Some(compiled)),
            Lookup::Retry => return Ok(None),
            Lookup::Miss { turn, argument_changes } => (turn, argument_changes),
        };
        let opaque_names = request.is_blind().then(|| request.opaque_names());
        let summary = specs::summary(&specs.by_name)?;
        self.reasons.with(py, |reasons| reasons.explain_miss(opaque_names, argument_changes, &summary));
        let compiled = self.cache.run(&request, |compile| compile.call1((&self.function, specs.by_name)))?;
        if !compiled.is_callable() {
            let found = compiled.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "Dispatcher's compile must return a callable, not '{found}'"
            )));
        }
        if !request.is_blind() && self.latest_generation(py).is_some_and(|latest| latest.is(generation)) {
            self.reasons.with(py, Reasons::forget_changes);
            self.cache.keep(request, &compiled, self.cache.store.get(), &[])?;
        }
        Ok(Some(compiled))
    }
}

impl FastCall for Dispatcher {
    fn slot(&self) -> &Slot<Self> {
        &self.vectorcall
    }

    #[inline]
    fn try_hit<'py>(&self, py: Python<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Option<Object<'py>>> {
        enter()?;
        let latest = self.latest_generation(py);
        let Some(generation) = latest.as_ref().map(Bound::get) else { return Ok(None) };
        if !generation.guard.get().guard.holds(py)? {
            return Ok(None);
        }
        let Some(settings) = self.cache.compiler.unchanged_settings(py)? else { return Ok(None) };
        let mut call = BoundCall::default();
        call.bind(py, &generation.parameters, &self.describers, arguments, None)?;
        let query =
            Query { target: generation.identity(py)?, is_target_checked: true, parts: &call.parts, settings };
        self.cache.table.find(py, query)?.map(|compiled| call.pass_to(&compiled)).transpose()
    }
}

#[pymethods]
impl Dispatcher {
    /// For a snapshot that reaches it: the function, the settings and the compiler that stand for it.
    fn _key_parts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let settings = (PyTuple::new(py, &self.static_names)?, self.describers.as_value(py)?);
        (&self.function, settings, &self.cache.compiler.callable).into_pyobject(py)
    }

    #[new]
    #[pyo3(
        signature = (r#fn, compile, *, r#static=None, describe=None, maxsize=Some(128), **options),
        text_signature = "(fn, compile, *, static=(), describe=None, maxsize=128, ignore=(), follow=(), hashers=None, strict=False)"
    )]
    fn new<'py>(
        r#fn: &Object<'py>,
        compile: &Object<'py>,
        r#static: Option<&Object<'py>>,
        describe: Option<&Object<'py>>,
        maxsize: Option<isize>,
        options: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, Self>> {
        let py = r#fn.py();
        enter()?;
        let read =
            READ_OPTIONS.get(py).ok_or_else(|| PyRuntimeError::new_err("livescope has not been imported"))?;
        let options = read(&options.unwrap_or_else(|| PyDict::new(py)))?;
        let maxsize = maxsize.map(usize::try_from).transpose();
        let maxsize = maxsize.map_err(|_| PyValueError::new_err("maxsize must not be negative"))?;
        let static_names = r#static.map(|names| names_in(names, "static")).transpose()?;
        Self::wrap(r#fn, compile, static_names.unwrap_or_default(), describe, maxsize, options)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = args.py();
        enter()?;
        Arguments::with(args, kwargs, |arguments| {
            loop {
                let generation = self.current_generation(py)?;
                let (mut call, mut specs) = (BoundCall::default(), Specs::new(py));
                call.bind(py, &generation.get().parameters, &self.describers, arguments, Some(&mut specs))?;
                if let Some(compiled) = self.specialisation(&generation, &call, specs)? {
                    return call.pass_to(&compiled);
                }
            }
        })
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<Object<'py>>,
        _owner: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        bind_like_function(this.into_any(), instance)
    }

    /// Why it last compiled, or `None` if it has not.
    #[getter]
    fn last_miss<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyString>> {
        self.reasons.with(py, |reasons| reasons.last_miss.clone()).map(|text| PyString::new(py, &text))
    }

    /// The hits, the misses, the bound and the number of specialisations kept, as for `functools.lru_cache`.
    fn cache_info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.cache.table.info(py)
    }

    /// Drops every specialisation and the guard, and sets the counts to zero.
    fn cache_clear(&self, py: Python<'_>) {
        self.reasons.with(py, std::mem::take);
        drop(self.generation.with(py, Option::take));
        self.cache.clear(py);
    }

    /// It pickles by name, as a function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        enter()?;
        Ok(format!("<Dispatcher of {}>", self.function.bind(py).repr()?.to_string_lossy()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        self.describers.traverse(visit)?;
        self.cache.traverse(visit)?;
        self.generation.traverse(visit, |latest, visit| visit.call(latest))
    }

    fn __clear__(&self, py: Python<'_>) {
        self.cache_clear(py);
    }
}
