//! One version of one file or cell.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use livescope_runtime::{Lock, Once};
use livescope_syntax::text::SourceText;
use pyo3::prelude::*;

use super::compiled::Recipe;
use crate::marshal::Marshalled;
use crate::stamp::{Stamp, interpreter_start};

/// Where a text was read from, in enough detail to notice when that changes.
pub(super) enum Provenance {
    Disk {
        path: PathBuf,
        stamp: Stamp,
        /// The code in the file's `.pyc`, if that was shown to be compiled from this version.
        pyc: Option<Marshalled>,
    },
    /// A list of lines from `linecache`, or the spec of a module whose loader gave the text.
    Object(Py<PyAny>),
}

pub(super) struct Document {
    pub text: SourceText,
    pub provenance: Provenance,
    /// Until the stamp is older than a tick of the clock, a second write may leave it the same.
    is_stamp_reliable: AtomicBool,
    predates_interpreter: Once<bool>,
    /// The `__spec__` of the latest import that this text matched. A reload makes a new one.
    import: Lock<Option<Py<PyAny>>>,
    compiled: Lock<Vec<(Recipe, Arc<Marshalled>)>>,
}

impl Document {
    pub fn new(text: String, provenance: Provenance) -> Self {
        Self {
            text: SourceText::new(text),
            provenance,
            is_stamp_reliable: AtomicBool::new(false),
            predates_interpreter: Once::new(),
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

    pub fn pyc(&self) -> Option<&Marshalled> {
        match &self.provenance {
            Provenance::Disk { pyc, .. } => pyc.as_ref(),
            Provenance::Object(_) => None,
        }
    }

    /// Whether the file already had this text when the interpreter started, and so before any import.
    pub fn predates_interpreter(&self, py: Python<'_>) -> bool {
        *self.predates_interpreter.get_or_init(py, || match &self.provenance {
            Provenance::Disk { path, stamp, .. } => predates_interpreter(py, path, stamp),
            Provenance::Object(_) => false,
        })
    }

    /// Whether this is a file that may have been written after it was imported.
    pub fn may_be_edited(&self, py: Python<'_>) -> bool {
        self.stamp().is_some() && !self.predates_interpreter(py)
    }

    /// Whether a file with the same stamp is sure to have the same text.
    pub fn is_stamp_reliable(&self) -> bool {
        self.is_stamp_reliable.load(Ordering::Relaxed)
    }

    /// Notes that the file held this text when a read began at `time`.
    pub fn mark_seen_at(&self, time: SystemTime) {
        self.is_stamp_reliable.store(self.stamp().is_some_and(|it| it.is_before(time)), Ordering::Relaxed);
    }

    pub fn is_of_import(&self, spec: &Bound<'_, PyAny>) -> bool {
        self.import.with(spec.py(), |import| import.as_ref().is_some_and(|import| import.is(spec)))
    }

    pub fn set_import(&self, spec: &Bound<'_, PyAny>) {
        let new = spec.clone().unbind();
        drop(self.import.with(spec.py(), |import| import.replace(new)));
    }

    /// The code that `recipe` compiles from the text. Concurrent threads may each compile it.
    pub fn compiled(
        &self,
        py: Python<'_>,
        recipe: Recipe,
        loader: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Arc<Marshalled>> {
        let find = |all: &mut Vec<(Recipe, Arc<Marshalled>)>| {
            all.iter().find(|(made_by, _)| *made_by == recipe).map(|(_, compiled)| compiled.clone())
        };
        if let Some(compiled) = self.compiled.with(py, find) {
            return Ok(compiled);
        }
        let compiled = Arc::new(recipe.compile(py, self.text.as_str(), loader)?);
        self.compiled.with(py, |all| {
            if find(all).is_none() {
                all.push((recipe, compiled.clone()));
            }
        });
        Ok(compiled)
    }
}

pub(super) fn predates_interpreter(py: Python<'_>, path: &std::path::Path, stamp: &Stamp) -> bool {
    static START: Once<Option<SystemTime>> = Once::new();
    START.get_or_init(py, interpreter_start).is_some_and(|start| stamp.predates_interpreter(path, start))
}
