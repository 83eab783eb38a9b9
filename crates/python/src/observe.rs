//! `livescope.observe`, and what joblib's workers need to report to it.

use livescope::memory::cpython::{key_of, names_in_use};
use livescope::observe::cpython::{self, Host, Observation, Task};
use livescope::observe::{self as core, Kinds};
use livescope_runtime::{Lock, enter, module};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

enum State {
    New,
    Open(Box<Observation>),
    Finished(std::sync::Arc<core::Trace>),
    /// The block is being entered or left, or that was interrupted.
    Incomplete,
}

/// What one run met outside the program.
#[pyclass(frozen, module = "livescope")]
struct Trace(Lock<State>);

impl Trace {
    fn finished(&self, py: Python<'_>) -> PyResult<std::sync::Arc<core::Trace>> {
        let trace = self
            .0
            .with(py, |state| if let State::Finished(trace) = state { Some(trace.clone()) } else { None });
        trace.ok_or_else(|| {
            PyRuntimeError::new_err("a trace is complete only after its `with` block has ended")
        })
    }

    /// Takes the state if it is the expected one.
    fn take(&self, py: Python<'_>, is_expected: fn(&State) -> bool) -> Option<State> {
        self.0.with(py, |state| is_expected(state).then(|| std::mem::replace(state, State::Incomplete)))
    }
}

#[pymethods]
impl Trace {
    fn __enter__(slf: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        enter()?;
        let py = slf.py();
        if slf.get().take(py, |state| matches!(state, State::New)).is_none() {
            return Err(PyRuntimeError::new_err(
                "a trace observes one block; call observe() again for another",
            ));
        }
        let observation = Box::new(Observation::start(py)?);
        slf.get().0.with(py, |state| *state = State::Open(observation));
        Ok(slf)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        enter()?;
        if let Some(State::Open(observation)) = self.take(py, |state| matches!(state, State::Open(_))) {
            let trace = observation.finish(py, Kinds::NONE)?;
            self.0.with(py, |state| *state = State::Finished(trace.into()));
        }
        Ok(())
    }

    /// Whether a run now would meet the same.
    fn is_current(&self, py: Python<'_>) -> PyResult<bool> {
        enter()?;
        Ok(cpython::changes(py, &*self.finished(py)?, Kinds::NONE, 1)?.is_empty())
    }

    /// What a run now would meet differently.
    fn changes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        enter()?;
        cpython::changes(py, &*self.finished(py)?, Kinds::NONE, usize::MAX)
    }

    /// What cannot be checked again. A trace with any is never current.
    #[getter]
    fn untracked(&self, py: Python<'_>) -> PyResult<Vec<Untracked>> {
        Ok(self.finished(py)?.untracked().iter().cloned().map(Untracked).collect())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let load = py.import("livescope._native.observe")?.getattr("load_trace")?;
        (load, (PyBytes::new(py, &self.finished(py)?.to_bytes()),)).into_pyobject(py)
    }
}

/// Something that a run met and that cannot be checked again.
#[pyclass(frozen, module = "livescope")]
struct Untracked(core::Untracked);

#[pymethods]
impl Untracked {
    /// One of the words of `trust`, or "code".
    #[getter]
    fn kind(&self) -> &str {
        self.0.kind.as_str()
    }

    /// The file of the user's code that led to it, if that is known.
    #[getter]
    fn file(&self) -> Option<&str> {
        self.0.line.as_ref().map(|(file, _)| &**file)
    }

    /// The line in that file.
    #[getter]
    fn line(&self) -> Option<u32> {
        self.0.line.as_ref().map(|(_, line)| *line)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Untracked {}: {}>", self.kind(), self.0)
    }
}

/// A trace, which records the files, variables and other outside inputs of its `with` block.
#[pyfunction]
fn observe() -> Trace {
    Trace(Lock::new(State::New))
}

/// Pickles of traces name this function.
#[pyfunction]
fn load_trace(data: &[u8]) -> PyResult<Trace> {
    let trace = core::Trace::from_bytes(data)
        .ok_or_else(|| PyValueError::new_err("the trace is damaged, or from a later release"))?;
    Ok(Trace(Lock::new(State::Finished(trace.into()))))
}

/// A task to send to a worker along with its work, or `None` if no run is open.
#[pyfunction]
fn send_task(py: Python<'_>) -> PyResult<Option<Vec<u8>>> {
    enter()?;
    core::is_observing().then(|| Task::send(py, || names_in_use(py))).transpose()
}

/// In a worker: calls `work`, and gives its result and a report.
#[pyfunction]
fn run_task<'py>(task: &[u8], work: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, Vec<u8>)> {
    enter()?;
    let (result, report) = Task::run(work.py(), task, || work.call0())?;
    Ok((result?, report))
}

/// In the parent: adds a worker's report to the open runs, and passes the result on.
#[pyfunction]
fn receive_report<'py>(result: Bound<'py, PyAny>, report: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    cpython::absorb_report(report).map(|()| result)
}

fn hook_libraries(py: Python<'_>) -> PyResult<()> {
    const HOOK: &str = "livescope.integrations._joblib_workers";
    let is_ready = |parallel: Bound<'_, PyAny>| parallel.hasattr("BatchedCalls").unwrap_or(false);
    if module::loaded(py, HOOK).is_none() && module::loaded(py, "joblib.parallel").is_some_and(is_ready) {
        py.import(HOOK)?;
    }
    Ok(())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    cpython::set_host(Host { key_of, hook_libraries });
    module.add_class::<Trace>()?;
    module.add_class::<Untracked>()?;
    module.add_class::<cpython::Wrapper>()?;
    module.add_function(wrap_pyfunction!(load_trace, module)?)?;
    module.add_function(wrap_pyfunction!(observe, module)?)?;
    module.add_function(wrap_pyfunction!(receive_report, module)?)?;
    module.add_function(wrap_pyfunction!(run_task, module)?)?;
    module.add_function(wrap_pyfunction!(send_task, module)?)
}
