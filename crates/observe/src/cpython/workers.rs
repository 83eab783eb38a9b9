//! Runs that continue in another process.
//!
//! The parent sends a [`Task`] with each piece of work. The worker observes the work, and returns a report:
//! its events, the values of the variables that it read, and keys of the user's code as it has it loaded. A
//! reused worker may hold older values or code than the parent, and its results must then not be kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use livescope_runtime::{Lock, module};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde::{Deserialize, Serialize};

use super::{Observation, imports, key_of};
use crate::content::{digest_of, encode, variable_digest};
use crate::event::{Event, os_string};
use crate::ignored::is_ignored_variable;
use crate::{Digest, Kind, log, unobserved};

/// The work that is sent to a worker during a run.
#[derive(Serialize, Deserialize)]
pub struct Task {
    id: u64,
    /// Equal for the tasks of one run.
    run: Digest,
    code: Vec<ModuleCode>,
}

/// The names that the open runs use in one of the user's modules, and the parent's key for their values.
#[derive(Clone, Serialize, Deserialize)]
struct ModuleCode {
    module: String,
    names: BTreeSet<String>,
    key: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Report<'a> {
    task: u64,
    is_complete: bool,
    #[serde(borrow)]
    events: Vec<&'a [u8]>,
    variables: BTreeMap<OsString, Option<Digest>>,
    stale_modules: Vec<String>,
}

/// In the parent: the code of the latest run that sent a task.
static SENT: Lock<Option<(Digest, Vec<ModuleCode>)>> = Lock::new(None);

/// In a worker: for the latest run, whether each module that has been compared is stale.
static COMPARED: Lock<(Digest, BTreeMap<String, bool>)> = Lock::new(([0; 32], BTreeMap::new()));

impl Task {
    /// Starts a task. The open runs cannot be checked again unless its report arrives.
    ///
    /// `used` gives the names, by module, that the worker must hold the same values for.
    pub fn send(
        py: Python<'_>,
        used: impl FnOnce() -> PyResult<BTreeMap<String, BTreeSet<String>>>,
    ) -> PyResult<Vec<u8>> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let process = std::process::id();
        let run = digest_of(&(process, log::epoch()));
        let code = match SENT.with(py, |sent| sent.clone()).filter(|(known, _)| *known == run) {
            Some((_, code)) => code,
            None => {
                let mut code = Vec::new();
                for (module, names) in unobserved(used)? {
                    code.push(ModuleCode { key: key_of_names(py, &module, &names)?, module, names });
                }
                SENT.with(py, |sent| *sent = Some((run, code.clone())));
                code
            }
        };
        let id = u64::from(process) << 40 | COUNT.fetch_add(1, SeqCst);
        log::record(Event::TaskSent(id));
        Ok(encode(&Self { id, run, code }))
    }

    /// In the worker: observes `work`, and gives its result and the report.
    pub fn run<T>(py: Python<'_>, task: &[u8], work: impl FnOnce() -> T) -> PyResult<(T, Vec<u8>)> {
        let task: Self = postcard::from_bytes(task).map_err(|_| mismatch())?;
        task.stale_modules(py)?; // before the work changes any value
        let Observation { run, .. } = Observation::start(py)?;
        let result = work();
        let (mut events, mut variables) = (Vec::new(), BTreeMap::new());
        let is_complete = run.events(|event, _| {
            if let Event::Variable(name) = event
                && !is_ignored_variable(name)
            {
                variables.insert(os_string(name), run.variable(&os_string(name)));
            }
            if !matches!(event, Event::Generator(..)) {
                events.push(encode(&event));
            }
        });
        drop(run);
        let events = events.iter().map(Vec::as_slice).collect();
        let stale_modules = task.stale_modules(py)?;
        Ok((result, encode(&Report { task: task.id, is_complete, events, variables, stale_modules })))
    }

    /// Each loaded module is compared once in a run.
    fn stale_modules(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let mut compared = COMPARED
            .with(py, |(run, compared)| if *run == self.run { compared.clone() } else { BTreeMap::new() });
        for ModuleCode { module, names, key } in &self.code {
            if !compared.contains_key(module) && module::loaded(py, module).is_some() {
                compared.insert(module.clone(), key_of_names(py, module, names)? != *key);
            }
        }
        COMPARED.with(py, |known| *known = (self.run, compared.clone()));
        Ok(compared.into_iter().filter_map(|(module, is_stale)| is_stale.then_some(module)).collect())
    }
}

fn key_of_names(py: Python<'_>, module: &str, names: &BTreeSet<String>) -> PyResult<Option<Digest>> {
    let values = unobserved(|| {
        names.iter().map(|name| imports::find(py, module, Some(name))).collect::<PyResult<Vec<_>>>()
    })?;
    key_of(PyTuple::new(py, values)?.as_any())
}

fn mismatch() -> PyErr {
    PyValueError::new_err("a worker and its parent have different versions of livescope")
}

/// In the parent: adds what a worker met to the open runs.
pub fn absorb_report(report: &[u8]) -> PyResult<()> {
    let report: Report<'_> = postcard::from_bytes(report).map_err(|_| mismatch())?;
    let untracked = |kind, what: &str| log::record(Event::Untracked { kind, what, line: None });
    for event in report.events {
        log::record(postcard::from_bytes(event).map_err(|_| mismatch())?);
    }
    for (name, digest) in report.variables {
        if unobserved(|| std::env::var_os(&name)).map(|value| variable_digest(&name, &value)) != digest {
            untracked(
                Kind::Environment,
                &format!("a worker has another value of the variable {}", name.display()),
            );
        }
    }
    for module in report.stale_modules {
        untracked(
            Kind::Code,
            &format!("a worker holds other code or values of the module {module} than this process"),
        );
    }
    if report.is_complete {
        log::record(Event::TaskReturned(report.task));
    }
    Ok(())
}
