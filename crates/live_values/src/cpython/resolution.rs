//! The names of one live function, resolved.

use std::sync::Arc;

use livescope_activity::{Origin, ReadId, Step};
use livescope_anno::Table;
use livescope_inspect_compat::cpython::Callee;
use livescope_qual_names::QualName;
use livescope_source::annotate::{Label, report};
use livescope_source::cpython::file_of;
use livescope_syntax::text::Definition;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};
use pyo3::{PyTraverseError, PyVisit};

use super::{Analysis, FunctionEnvironment, Options, Reference};
use crate::Outcomes;

/// Finds what every name in a function, method, partial or callable instance refers to right now.
///
/// A name with no value is no error. A class, a builtin or options that do not fit are a `TypeError`.
pub fn resolve<'py>(callable: &Bound<'py, PyAny>, options: &Options<'py>) -> PyResult<Resolution> {
    let callee = Callee::of(callable, options.unwrap)?;
    let analysis = Analysis::of(&callee.function)?;
    let outcomes =
        crate::resolve(analysis.reads(), &mut FunctionEnvironment::new(&callee, &analysis, options)?)?;
    let outcomes = outcomes.into_iter().map(|outcome| outcome.map(Bound::unbind)).collect();
    Ok(Resolution { function: callee.function.unbind(), analysis, outcomes })
}

/// The names of one function, with the values that they had when it was resolved.
pub struct Resolution {
    function: Py<PyFunction>,
    analysis: Arc<Analysis>,
    pub(super) outcomes: Outcomes<Py<PyAny>>,
}

impl Resolution {
    /// The plain function that was analysed.
    pub fn function<'py>(&self, py: Python<'py>) -> &Bound<'py, PyFunction> {
        self.function.bind(py)
    }

    /// What is known of its code.
    pub fn analysis(&self) -> &Arc<Analysis> {
        &self.analysis
    }

    /// Its text. Raises `SourceUnavailable` or `SourceChanged`.
    pub fn definition(&self, py: Python<'_>) -> PyResult<Definition> {
        self.analysis.definition(py).cloned()
    }

    /// The file that its references' lines are in.
    pub fn file<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        file_of(self.function(py))
    }

    /// The user's text with file, line and labelled spans: see [`report`].
    pub fn annotate(&self, py: Python<'_>, labels: Vec<Label>) -> PyResult<String> {
        let written = self.analysis.parsed(py).ok().and_then(|parsed| parsed.written());
        Ok(report(&self.file(py)?.to_string_lossy(), written, labels))
    }

    /// One reference for each read, in source order.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let (reads, has_source) = (self.analysis.reads(), self.analysis.tree().is_some());
        // Without source, list only globals and closure variables. The compiler adds, drops and moves reads of the
        // others.
        let mut is_listed = Table::filled(true, if has_source { 0 } else { reads.iter().len() });
        for &id in &reads.evaluation_order()[..is_listed.len()] {
            is_listed[id] = match reads[id].step {
                Step::Variable(root) => matches!(reads[root].origin, Origin::Global | Origin::Outer),
                step => step.base().is_some_and(|base| is_listed[base]),
            };
        }
        reads.iter().filter(move |&(id, _)| has_source || is_listed[id]).map(|(id, _)| self.reference(id))
    }

    /// The reference for one of the analysis's reads.
    pub fn reference(&self, read: ReadId) -> Reference<'_> {
        Reference { resolution: self, id: read }
    }

    /// The value of the first resolved read with this name.
    pub fn get(&self, name: &QualName) -> Option<&Py<PyAny>> {
        let reads = self.analysis.reads();
        let name = reads.names().find(name, reads.symbols())?;
        self.references()
            .filter(|reference| reference.read().name == name)
            .find_map(|reference| reference.value())
    }

    /// Visits the held objects for the garbage collector, on behalf of a Python class that holds a resolution.
    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        self.outcomes.values().iter().try_for_each(|outcome| {
            visit.call(outcome.value.as_ref().ok())?;
            visit.call(&outcome.class)
        })
    }
}
