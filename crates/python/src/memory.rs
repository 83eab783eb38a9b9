//! What `livescope.integrations.joblib` is built on.

use std::path::PathBuf;

use livescope::memory::cpython::{Call, Function, Held, Settings};
use livescope::observe::{Kind, Kinds};
use livescope_runtime::enter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::snapshot::{names, options};

/// The words of a `trust` option, as a list. It raises for any that is unknown.
#[pyfunction]
fn check_trust(trust: Bound<'_, PyAny>) -> PyResult<Vec<&'static str>> {
    Ok(kinds(trust)?.into_iter().map(Kind::as_str).collect())
}

fn kinds(trust: Bound<'_, PyAny>) -> PyResult<Vec<Kind>> {
    let kind = |word: &Bound<'_, PyAny>| {
        let known = Kind::TRUSTABLE.into_iter().find(|kind| word.eq(kind.as_str()).unwrap_or(false));
        let words = Kind::TRUSTABLE.map(Kind::as_str);
        known.ok_or_else(|| PyValueError::new_err(format!("trust takes any of {words:?}, not {word:?}")))
    };
    names("trust", Some(trust))?.iter().map(kind).collect()
}

/// Opens the part of the store at `location` that belongs to `func`.
#[pyfunction]
#[pyo3(signature = (func, location, *, parameters, trust, maps_memory, ignore, follow, hashers, strict))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn open_function<'py>(
    func: &Bound<'py, PyAny>,
    location: PathBuf,
    parameters: &Bound<'py, PyAny>,
    trust: Bound<'py, PyAny>,
    maps_memory: bool,
    ignore: Bound<'py, PyAny>,
    follow: Bound<'py, PyAny>,
    hashers: Bound<'py, PyAny>,
    strict: bool,
) -> PyResult<Function> {
    enter()?;
    let options = options(func.py(), [None, Some(ignore), Some(follow), Some(hashers)], strict)?;
    let trusted = kinds(trust)?.into_iter().fold(Kinds::NONE, Kinds::with);
    Function::new(func, parameters, Settings { location, options, trusted, maps_memory })
}

/// Removes what evicted entries have left behind in a store.
#[pyfunction]
fn remove_leftovers(location: PathBuf) {
    livescope::observe::unobserved(|| livescope::memory::remove_leftovers(&location));
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Call>()?;
    module.add_class::<Function>()?;
    module.add_class::<Held>()?;
    module.add_function(wrap_pyfunction!(check_trust, module)?)?;
    module.add_function(wrap_pyfunction!(open_function, module)?)?;
    module.add_function(wrap_pyfunction!(remove_leftovers, module)?)
}
