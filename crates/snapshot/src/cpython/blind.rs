//! What a key cannot see, and what the user is told about it.
//!
//! A walk that has met something [`Opaque`] is *blind*. Its fingerprint is random and its guard never holds, so no
//! cache that is built on either can return an old result.

use std::collections::BTreeSet;
use std::fmt::Write;

use livescope_digest::{Encoder, Fingerprint, Tag};
use livescope_manifest::{DependencyKind, Manifest};
use livescope_runtime::{Exception, Lock, class, function, method_parts, warn_user};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::{Object, Options};

/// Something that no key can describe. The reason completes the words "cannot see into".
pub(super) struct Opaque {
    pub reason: String,
}

impl Opaque {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }

    pub fn instance_of(class: &Bound<'_, PyType>) -> Self {
        Self::new(format!("an object of type {}", class::qualname(class)))
    }
}

/// A key that equals no other, in any process.
pub(super) fn unique_fingerprint() -> PyResult<Fingerprint> {
    let (mut random, mut encoder) = ([0; 32], Encoder::default());
    getrandom::fill(&mut random).map_err(|error| PyOSError::new_err(error.to_string()))?;
    encoder.field(Tag::Refused, &random);
    Ok(Fingerprint::new(encoder.finish()))
}

/// The warnings that have been given, each with the address of its function's code.
static WARNED: Lock<BTreeSet<(usize, String)>> = Lock::new(BTreeSet::new());

/// After this many, the list starts afresh, so that it cannot grow for ever.
const MAX_REMEMBERED_WARNINGS: usize = 1024;

/// The most causes that one warning lists.
const MAX_CAUSES: usize = 8;

/// Warns once if the manifest is blind. Under `strict`, refuses anything opaque or unwatched.
pub(super) fn announce(target: &Object<'_>, manifest: &Manifest, options: &Options) -> PyResult<()> {
    let py = target.py();
    if options.strict {
        return refuse_if_incomplete(py, manifest);
    }
    if options.quiet || !manifest.is_blind() {
        return Ok(());
    }
    let function = method_parts(target)?.map_or_else(|| target.clone(), |(function, _)| function);
    let code = function.cast().ok().map(function::code).transpose()?;
    let warning = (code.map_or(0, |code| code.object().as_ptr().addr()), warning_text(manifest));
    if !WARNED.with(py, |warned| warned.contains(&warning)) {
        warn_user(py, &warning.1)?;
        WARNED.with(py, |warned| {
            if warned.len() == MAX_REMEMBERED_WARNINGS {
                warned.clear();
            }
            warned.insert(warning)
        });
    }
    Ok(())
}

fn warning_text(manifest: &Manifest) -> String {
    let mut text = format!(
        "livescope cannot see all that {} depends on, so its results are not kept:",
        manifest.target.name
    );
    let mut names = BTreeSet::new();
    let causes = manifest.distinct_indexed().filter_map(|(index, it)| Some((index, it, it.opaque.as_ref()?)));
    for (index, dependency, reason) in causes.take(MAX_CAUSES) {
        let file = index.and_then(|index| manifest.owner_of(index)?.file.as_ref());
        let place =
            file.zip(dependency.line).map(|(file, line)| format!(", at {file}:{line}")).unwrap_or_default();
        _ = write!(text, "\n  {} (in {}{place}): {reason}", dependency.name, dependency.owner);
        if dependency.kind != DependencyKind::Target {
            names.insert(&dependency.name);
        }
    }
    if !names.is_empty() {
        _ = write!(text, "\nIf that cannot affect the result, pass ignore={:?}.", Vec::from_iter(names));
    }
    text + "\nTo key an object by what matters in it, pass hashers={its class: a function that gives that}."
}

fn refuse_if_incomplete(py: Python<'_>, manifest: &Manifest) -> PyResult<()> {
    let mut lines = String::new();
    for entry in manifest.distinct() {
        let (problem, what) = match (&entry.opaque, &entry.unwatched) {
            (Some(what), _) => ("cannot see into", what),
            (_, Some(what)) => ("cannot watch", what),
            _ => continue,
        };
        _ = write!(lines, "\n  {} (in {}): {problem} {what}", entry.name, entry.owner);
    }
    if lines.is_empty() {
        return Ok(());
    }
    let name = &manifest.target.name;
    let message = format!(
        "the snapshot of {name} is incomplete; ignore= leaves a name out, and hashers= stands in for what cannot be seen:{lines}"
    );
    Err(Exception::OpaqueDependency.new_err(py, message))
}
