//! The `Scope` class.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use livescope::activity::{Region, RegionId, ScopeKind, Uses};
use livescope::qual_names::NameId;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet};
use pyo3::{PyTraverseError, PyVisit};

use super::Findings;
use crate::qual_names::PyQualName;

type NameSet<'py> = PyResult<Bound<'py, PyFrozenSet>>;

/// The names that a statement, a block or a function uses. It never changes.
#[pyclass(frozen, weakref, module = "livescope.activity")]
pub struct Scope {
    findings: Py<Findings>,
    region: RegionId,
    /// Summed up when first asked for: nested regions together would take quadratic time.
    uses: OnceLock<Box<Uses>>,
}

impl Scope {
    pub(super) fn new(findings: Py<Findings>, region: RegionId) -> Self {
        Self { findings, region, uses: OnceLock::new() }
    }

    fn region(&self) -> &Region {
        &self.findings.get().regions[self.region]
    }

    fn uses(&self) -> &Uses {
        let Findings { tree, activity, regions, .. } = self.findings.get();
        self.uses.get_or_init(|| regions.uses(self.region, tree, activity).into())
    }

    fn names<'a>(&'a self, ids: impl IntoIterator<Item = &'a NameId>) -> impl Iterator<Item = PyQualName> {
        let activity = &self.findings.get().activity;
        ids.into_iter().map(|&id| activity.names().qual_name(id, activity.symbols()).into())
    }

    fn listed(&self, ids: &BTreeSet<NameId>) -> String {
        let mut texts: Vec<_> = self.names(ids).map(|name| name.0.to_string()).collect();
        texts.sort_unstable();
        texts.join(", ")
    }
}

#[pymethods]
impl Scope {
    /// The names that are loaded, deleted, or declared `global` or `nonlocal`.
    #[getter]
    fn read<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().read))
    }

    /// The names that are stored to or annotated.
    #[getter]
    fn modified<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().modified))
    }

    /// The names that are modified, deleted, declared `nonlocal`, or parameters.
    #[getter]
    fn bound<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().bound))
    }

    /// The targets of `del`.
    #[getter]
    fn deleted<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().deleted))
    }

    /// The names that are declared `global`.
    #[getter]
    fn globals<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().globals))
    }

    /// The names that are declared `nonlocal`.
    #[getter]
    fn nonlocals<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().nonlocals))
    }

    /// The names that are read in annotations.
    #[getter]
    fn annotations<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        PyFrozenSet::new(py, self.names(&self.uses().annotations))
    }

    /// `read - bound` of the enclosing scope.
    #[getter]
    fn free_vars<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        let enclosing = self.enclosing_scope(py)?;
        let Uses { read, bound, .. } = enclosing.get().uses();
        PyFrozenSet::new(py, self.names(read.difference(bound)))
    }

    /// The names that this scope and its parents read.
    #[getter]
    fn referenced<'py>(this: Bound<'py, Self>) -> NameSet<'py> {
        let (py, mut names, mut next) = (this.py(), Vec::new(), Some(this));
        while let Some(scope) = next {
            names.extend(scope.get().names(&scope.get().uses().read));
            next = scope.get().parent(py)?;
        }
        PyFrozenSet::new(py, names)
    }

    /// The parameters that this scope declares, each with the node of its function while that exists.
    #[getter]
    fn params<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (Findings { activity, functions, .. }, params) = (self.findings.get(), PyDict::new(py));
        if let Some(function) = functions.get(py, activity.scopes()[self.region().scope].node) {
            let mut names: Vec<_> = self.names(&self.uses().parameters).collect();
            names.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            names.into_iter().try_for_each(|name| params.set_item(name, &function))?;
        }
        Ok(params)
    }

    /// The scope around this one, or `None`.
    #[getter]
    fn parent<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Self>>> {
        match self.region().parent {
            Some(parent) => Findings::scope(self.findings.bind(py), parent).map(Some),
            None => Ok(self.findings.get().outer.as_ref().map(|outer| outer.bind(py).clone())),
        }
    }

    /// Whether this is a whole function, class or tree, with variables of its own.
    #[getter]
    fn isolated(&self) -> bool {
        self.region().whole == self.region
    }

    /// The innermost isolated scope, which may be this one.
    #[getter]
    fn enclosing_scope<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Self>> {
        Findings::scope(self.findings.bind(py), self.region().whole)
    }

    /// The name of the `def` that this scope runs in, or `None`.
    #[getter]
    fn function_name(&self) -> Option<&str> {
        let Findings { tree, activity, .. } = self.findings.get();
        let scope = Some(&activity.scopes()[self.region().scope])
            .filter(|scope| scope.kind == ScopeKind::Function)?;
        Some(&tree.symbols()[tree.identifier(scope.node)?])
    }

    fn __repr__(&self) -> String {
        format!(
            "Scope(read={{{}}}, modified={{{}}})",
            self.listed(&self.uses().read),
            self.listed(&self.uses().modified)
        )
    }

    fn __copy__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: &Bound<'py, PyAny>) -> Bound<'py, Self> {
        this
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.findings)
    }
}
