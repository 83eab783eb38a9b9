//! One version of one file or cell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use livescope_runtime::{Exception, Lock, intern};
use livescope_syntax::text::SourceText;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::clock::Stamp;
use super::compiled::{Compiled, Recipe};
use super::evidence::ordinary;

/// The largest file that is read.
pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;

/// Where a text was read from, in enough detail to notice when that changes.
pub(super) enum Provenance {
    Disk {
        stamp: Stamp,
        /// No code in this process can have been compiled from an earlier version.
        predates_interpreter: bool,
    },
    /// A list of lines from `linecache`, or the spec of a module whose loader gave the text.
    Object(Py<PyAny>),
}

pub(super) struct Document {
    pub text: SourceText,
    pub provenance: Provenance,
    /// Until the stamp is older than a tick of the clock, a second write may leave it the same.
    is_settled: AtomicBool,
    /// The `__spec__` of the latest import that this text matched. A reload makes a new one.
    import: Lock<Option<Py<PyAny>>>,
    compiled: Lock<Vec<(Recipe, Arc<Compiled>)>>,
}

impl Document {
    pub fn new(text: String, provenance: Provenance) -> Self {
        Self {
            text: SourceText::new(text),
            provenance,
            is_settled: AtomicBool::new(false),
            import: Lock::new(None),
            compiled: Lock::new(Vec::new()),
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        match self.provenance {
            Provenance::Disk { stamp, .. } => Some(stamp),
            Provenance::Object(_) => None,
        }
    }

    pub fn predates_interpreter(&self) -> bool {
        matches!(self.provenance, Provenance::Disk { predates_interpreter: true, .. })
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled.load(Ordering::Relaxed)
    }

    /// Notes that the file held this text when a read began at `time`.
    pub fn seen_at(&self, time: SystemTime) {
        self.is_settled.store(self.stamp().is_some_and(|stamp| stamp.is_before(time)), Ordering::Relaxed);
    }

    pub fn is_of_import(&self, spec: &Bound<'_, PyAny>) -> bool {
        self.import.with(spec.py(), |import| import.as_ref().is_some_and(|import| import.is(spec)))
    }

    pub fn set_import(&self, spec: &Bound<'_, PyAny>) {
        let new = spec.clone().unbind();
        drop(self.import.with(spec.py(), |import| import.replace(new)));
    }

    /// The code that `recipe` makes of the text. Threads that come together may each compile it.
    pub fn compiled(
        &self,
        py: Python<'_>,
        recipe: Recipe,
        loader: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Arc<Compiled>> {
        let find = |all: &mut Vec<(Recipe, Arc<Compiled>)>| {
            all.iter().find(|(made_by, _)| *made_by == recipe).map(|(_, compiled)| compiled.clone())
        };
        if let Some(compiled) = self.compiled.with(py, find) {
            return Ok(compiled);
        }
        let compiled = Arc::new(Compiled::new(py, self.text.as_str(), recipe, loader)?);
        self.compiled.with(py, |all| {
            if find(all).is_none() {
                all.push((recipe, compiled.clone()));
            }
        });
        Ok(compiled)
    }
}

/// Decodes a file's bytes as an import does, or raises `failure`.
pub(super) fn decode(name: &str, bytes: &Bound<'_, PyBytes>, failure: Exception) -> PyResult<String> {
    let py = bytes.py();
    // `importlib.util` re-exports this function, but takes milliseconds to import.
    let machinery = py.import(intern!(py, "_frozen_importlib_external"))?;
    let decoded = machinery.call_method1(intern!(py, "decode_source"), (bytes,));
    match decoded.and_then(|text| text.extract::<String>()) {
        // It holds back a final carriage return, in case a line feed follows.
        Ok(text) => Ok(if bytes.as_bytes().ends_with(b"\r") { text + "\n" } else { text }),
        Err(error) => Err(failure.new_err(py, format!("cannot decode {name}: {}", ordinary(py, error)?))),
    }
}
