//! Observing a Python program: imports, `os.environ`, generators of random numbers, and the user's lines.

mod audit;
mod environment;
pub mod generators;
mod imports;
mod stack;
mod workers;
mod wrappers;

use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::{Digest, Kinds, Progress, Run, Trace, unobserved};
pub use stack::is_users_module;
pub use workers::{Task, absorb_report};
pub use wrappers::Wrapper;

/// What observing needs from the crates above it.
#[derive(Clone, Copy)]
pub struct Host {
    /// A digest of the code and values of a module or a definition. `None` if some of them cannot be seen.
    pub key_of: fn(&Bound<'_, PyAny>) -> PyResult<Option<Digest>>,
    /// Called when a run starts and after each import in it, to hook libraries that have been loaded.
    pub hook_libraries: fn(Python<'_>) -> PyResult<()>,
}

static HOST: OnceLock<Host> = OnceLock::new();

/// Sets the host for the rest of the process. It installs no hook.
pub fn set_host(host: Host) {
    let _ = HOST.set(host);
}

fn key_of(value: &Bound<'_, PyAny>) -> PyResult<Option<Digest>> {
    HOST.get().map_or(Ok(None), |host| unobserved(|| (host.key_of)(value)))
}

/// An open run of Python code.
pub struct Observation {
    run: Run,
    generators: generators::Starts,
    has_other_threads: bool,
}

impl Observation {
    /// Starts observing. The first call installs the hooks.
    pub fn start(py: Python<'_>) -> PyResult<Self> {
        let (generators, threads) = unobserved(|| {
            stack::find_standard_library(py)?;
            audit::install(py)?;
            environment::install(py)?;
            hook_loaded_modules(py)?;
            PyResult::Ok((generators::Starts::now(py)?, stack::other_threads(py)?))
        })?;
        let mut run = Run::start();
        run.ignored_threads = threads.housekeeping;
        Ok(Self { run, generators, has_other_threads: threads.has_others })
    }

    /// Whether another thread that could change the program's values was alive at the start.
    pub fn has_other_threads(&self) -> bool {
        self.has_other_threads
    }

    /// Stops observing, and hashes the files that the run used, unless files are `trusted`.
    pub fn finish(self, py: Python<'_>, trusted: Kinds) -> PyResult<Trace> {
        let generators = unobserved(|| self.generators.conclude(py, &self.run))?;
        let trace = with_progress(py, |progress| self.run.finish(trusted, progress))?;
        Ok(Trace { generators, ..trace })
    }
}

fn hook_loaded_modules(py: Python<'_>) -> PyResult<()> {
    crate::native::hook_loaded_libraries();
    wrappers::install(py)?;
    generators::install(py)?;
    HOST.get().map_or(Ok(()), |host| (host.hook_libraries)(py))
}

/// Up to about `limit` things that a run would now meet differently, leaving out the `trusted` kinds.
///
/// It imports the modules that the run imported by a computed name.
pub fn changes(py: Python<'_>, trace: &Trace, trusted: Kinds, limit: usize) -> PyResult<Vec<String>> {
    unobserved(|| {
        let mut changes = generators::changes(py, trace, trusted)?;
        if changes.len() < limit {
            changes.extend(with_progress(py, |progress| trace.first_changes(trusted, limit, progress))?);
        }
        if changes.len() < limit {
            changes.extend(imports::changes(py, trace)?);
        }
        Ok(changes)
    })
}

/// Runs work that may hash files. Other threads run meanwhile, and Ctrl-C ends it.
pub fn with_progress<T: Send>(
    py: Python<'_>,
    work: impl Send + FnOnce(&mut Progress<'_>) -> T,
) -> PyResult<T> {
    py.detach(|| {
        let mut interrupt = None;
        let result = work(&mut Progress::interruptible(&mut || {
            interrupt = Python::try_attach(|py| py.check_signals().err()).flatten();
            interrupt.is_some()
        }));
        interrupt.map_or(Ok(result), Err)
    })
}
