//! Modules and classes that a run finds by a computed name.

use std::collections::BTreeSet;

use livescope_runtime::{Lock, module, unless_raised};
use pyo3::exceptions::PyModuleNotFoundError;
use pyo3::prelude::*;

use super::generators::Starts;
use super::stack::{self, Author, is_users_module, record_untracked};
use super::{hook_loaded_modules, key_of};
use crate::event::Event;
use crate::trace::ImportFact;
use crate::{Kind, Trace, log, unobserved};

/// The names that have been recorded since the last run started, which spares taking their keys again.
static RECORDED: Lock<(u64, BTreeSet<String>)> = Lock::new((0, BTreeSet::new()));

/// Carries out an import that is not inside another, and records only the module itself.
///
/// `importlib.import_module` always comes here; an import statement only if it has to load the module.
pub(super) fn import<'py>(
    name: &Bound<'py, PyAny>,
    load: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = name.py();
    let generators = module::loaded(py, name).is_none().then(|| Starts::now(py)).transpose()?;
    let outcome = unobserved(load);
    if let Some(generators) = generators {
        unobserved(|| hook_loaded_modules(py))?;
        generators.record_import(py)?;
    }
    let name = name.to_string();
    // A key already covers the libraries that import statements name, and checks them without importing them.
    let is_asked_by_user = || {
        let mut frames = stack::frames(py)
            .skip_while(|frame| frame.module.contains("_bootstrap") || frame.module == "_frozen_importlib");
        frames.next().is_some_and(|frame| frame.module == "importlib")
            && frames
                .find(|frame| frame.module != "pkgutil")
                .is_some_and(|frame| frame.author == Author::User)
    };
    match &outcome {
        // What a library imports for itself is covered by its version.
        Ok(found) if is_users_module(found) && name != "__main__" || is_asked_by_user() => {
            record(&name, None, Some(found))?
        }
        Err(error) if is_asked_by_user() => match error.is_instance_of::<PyModuleNotFoundError>(py) {
            true => record_key(&name, None, None),
            false => record_untracked(py, Kind::Code, &format!("importing {name} failed")),
        },
        _ => {}
    }
    outcome
}

/// Called when a pickle names a class or a function.
pub(super) fn found_class(module: &Bound<'_, PyAny>, name: &Bound<'_, PyAny>) -> PyResult<()> {
    // A module that is not loaded yet is recorded when the pickle imports it.
    let Some(loaded) = module::loaded(module.py(), module).filter(is_users_module) else { return Ok(()) };
    let name = name.to_string();
    record(&module.to_string(), Some(&name), attribute(loaded, &name)?.as_ref())
}

fn attribute<'py>(module: Bound<'py, PyAny>, path: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    unless_raised(module.py(), path.split('.').try_fold(module, |owner, name| owner.getattr(name)))
}

fn record(module: &str, attribute: Option<&str>, value: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
    let Some(value) = value else {
        record_key(module, attribute, None);
        return Ok(());
    };
    let (py, name) = (value.py(), dotted(module, attribute));
    let is_new = RECORDED.with(py, |(epoch, names)| {
        if std::mem::replace(epoch, log::epoch()) != *epoch {
            names.clear();
        }
        names.insert(name.clone())
    });
    if is_new {
        match key_of(value)? {
            Some(key) => record_key(module, attribute, Some(key)),
            None => {
                record_untracked(py, Kind::Code, &format!("it imports {name}, which holds something opaque"))
            }
        }
    }
    Ok(())
}

fn record_key(module: &str, attribute: Option<&str>, key: Option<crate::Digest>) {
    log::record(Event::Import { module, attribute, key, process: std::process::id() });
}

fn dotted(module: &str, attribute: Option<&str>) -> String {
    attribute.map_or_else(|| module.into(), |attribute| format!("{module}.{attribute}"))
}

/// The named module or attribute, which is imported if need be.
pub(super) fn find<'py>(
    py: Python<'py>,
    module: &str,
    path: Option<&str>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    match (unless_raised(py, py.import(module))?, path) {
        (Some(module), Some(path)) => attribute(module.into_any(), path),
        (module, _) => Ok(module.map(Bound::into_any)),
    }
}

pub(super) fn changes(py: Python<'_>, trace: &Trace) -> PyResult<Vec<String>> {
    let mut changes = Vec::new();
    for ImportFact { module, attribute, key } in &trace.imports {
        let change = match (find(py, module, attribute.as_deref())?, key) {
            (None, None) => continue,
            (None, Some(_)) => "can no longer be imported",
            (Some(_), None) => "can now be imported",
            (Some(value), Some(_)) if key_of(&value)? == *key => continue,
            (Some(_), Some(_)) => "its code, values or version changed",
        };
        changes.push(format!("{}: {change}", dotted(module, attribute.as_deref())));
    }
    Ok(changes)
}
