//! Trying each candidate text for an origin, and explaining the failure if none matches.

use std::sync::Arc;

use livescope_runtime::{Exception, class, unless_raised};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use super::candidate::Candidate;
use super::compiled::is_standard;
use super::document::Document;
use super::origin::Origin;
use super::providers::PROVIDERS;
use super::{disk, table};

/// The result of `find` for the first text that it accepts. `subject` names the definition in error messages.
pub(super) fn search<'py, T>(
    origin: &Origin<'py>,
    subject: impl FnOnce() -> String,
    mut find: impl FnMut(&Candidate<'_, 'py>) -> PyResult<Option<T>>,
) -> PyResult<T> {
    let (py, name, spec) = (origin.py(), origin.file.to_string_lossy(), origin.spec());
    let known = table::versions(py, &name);
    let mut attempt = |document: &Arc<Document>| find(&Candidate { document, origin });

    // First try the version that already matched this import. Others may have the same code but different comments.
    let is_imported = |document: &Arc<Document>| spec.as_ref().is_some_and(|it| document.is_of_import(it));
    for document in known.iter().filter(|it| is_imported(it)) {
        if let Some(found) = attempt(document)? {
            return Ok(found);
        }
    }
    let is_label = name.starts_with('<') && name.ends_with('>');
    let (current, unreadable) = match if is_label { Ok(None) } else { disk::current(&origin.file, &known) } {
        Ok(current) => (current, None),
        Err(error) if error.is_instance_of::<PyOSError>(py) => (None, Some(error)),
        Err(error) => return Err(error),
    };
    let is_current = |document: &Arc<Document>| current.as_ref().is_some_and(|it| Arc::ptr_eq(it, document));
    let earlier = known.iter().rev().filter(|it| it.stamp().is_some() && !is_current(it));
    for document in current.iter().chain(earlier).filter(|it| !is_imported(it)) {
        if let Some(found) = attempt(document)? {
            if let Some(spec) = spec.as_ref().filter(|_| is_current(document)) {
                document.set_import(spec);
            }
            return Ok(found);
        }
    }
    let mut has_text = current.is_some();
    for provider in PROVIDERS {
        let document = unless_raised(py, provider(origin, &name, &known))?.flatten();
        has_text |= document.is_some();
        if let Some(found) = document.as_ref().map(&mut attempt).transpose()?.flatten() {
            return Ok(found);
        }
    }

    let (exception, problem) = match (current, unreadable) {
        (_, Some(error)) => return Err(error),
        (Some(document), _) if document.may_be_edited(py) => {
            (Exception::SourceChanged, format!("{name} no longer holds the text that it was made from"))
        }
        _ if has_text => (Exception::SourceUnavailable, format!("it does not match the text of {name}")),
        _ => (Exception::SourceUnavailable, format!("no file, loader or linecache entry has {name}")),
    };
    let hook = origin.loader().filter(|loader| has_text && !is_standard(loader));
    let hint = hook.map(|it| format!(", or the import hook {} rewrote it", class::name(&class::of(&it))));
    Err(exception.new_err(py, format!("no source for {}: {problem}{}", subject(), hint.unwrap_or_default())))
}

/// Whether `error` is `SourceUnavailable` or `SourceChanged`.
pub(super) fn is_lack_of_source(py: Python<'_>, error: &PyErr) -> bool {
    Exception::SourceUnavailable.matches(py, error) || Exception::SourceChanged.matches(py, error)
}
