//! The `Scope` class.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use livescope::activity::{Region, RegionId, ScopeKind, Uses};
use livescope::anno::Id;
use livescope::qual_names::NameId;
use pyo3::prelude::*;
use pyo3::types::frozenset::PyFrozenSetBuilder;
use pyo3::types::{PyDict, PyFrozenSet};
use pyo3::{PyTraverseError, PyVisit};

use super::findings::Findings;
use crate::qual_names::PyQualName;

type NameSet<'py> = PyResult<Bound<'py, PyFrozenSet>>;

/// The names that a statement, a block or a function uses. It never changes.
#[pyclass(frozen, weakref, module = "livescope.activity")]
pub struct Scope {
    findings: Py<Findings>,
    region: RegionId,
    /// Computed on first use. Computing it for every nested region would take quadratic time.
    uses: OnceLock<Box<Uses>>,
}

impl Scope {
    /// The one scope of a region.
    pub(super) fn of<'py>(findings: &Bound<'py, Findings>, region: RegionId) -> PyResult<Bound<'py, Self>> {
        let fresh = Self { findings: findings.clone().unbind(), region, uses: OnceLock::new() };
        let (_, scope) =
            findings.get().scopes.bind(findings.py()).set_default_with_result(region.index(), fresh)?;
        Ok(scope.cast_into()?)
    }

    fn region(&self) -> &Region {
        &self.findings.get().regions()[self.region]
    }

    fn uses(&self) -> &Uses {
        let findings = self.findings.get();
        self.uses
            .get_or_init(|| findings.regions().uses(self.region, &findings.tree, &findings.activity).into())
    }

    fn name_set<'a, 'py>(&self, py: Python<'py>, ids: impl IntoIterator<Item = &'a NameId>) -> NameSet<'py> {
        let mut set = PyFrozenSetBuilder::new(py)?;
        self.add_names(py, &mut set, ids)?;
        Ok(set.finalize())
    }

    fn add_names<'a, 'py>(
        &self,
        py: Python<'py>,
        set: &mut PyFrozenSetBuilder<'py>,
        ids: impl IntoIterator<Item = &'a NameId>,
    ) -> PyResult<()> {
        let Findings { activity, names, .. } = self.findings.get();
        ids.into_iter()
            .try_for_each(|&id| set.add(names.name(py, (activity.names(), activity.symbols()), id)?))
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
        self.name_set(py, &self.uses().read)
    }

    /// The names that are stored to or annotated.
    #[getter]
    fn modified<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().modified)
    }

    /// The names that are modified, deleted, declared `nonlocal`, or parameters.
    #[getter]
    fn bound<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().bound)
    }

    /// The targets of `del`.
    #[getter]
    fn deleted<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().deleted)
    }

    /// The names that are declared `global`.
    #[getter]
    fn globals<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().globals)
    }

    /// The names that are declared `nonlocal`.
    #[getter]
    fn nonlocals<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().nonlocals)
    }

    /// The names that are read in annotations.
    #[getter]
    fn annotations<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        self.name_set(py, &self.uses().annotations)
    }

    /// `read - bound` of the enclosing scope.
    #[getter]
    fn free_vars<'py>(&self, py: Python<'py>) -> NameSet<'py> {
        let enclosing = self.enclosing_scope(py)?;
        let Uses { read, bound, .. } = enclosing.get().uses();
        self.name_set(py, read.difference(bound))
    }

    /// The names that this scope and its parents read.
    #[getter]
    fn referenced<'py>(this: Bound<'py, Self>) -> NameSet<'py> {
        let (py, mut names, mut next) = (this.py(), PyFrozenSetBuilder::new(this.py())?, Some(this));
        while let Some(scope) = next {
            scope.get().add_names(py, &mut names, &scope.get().uses().read)?;
            next = scope.get().parent(py)?;
        }
        Ok(names.finalize())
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
            Some(parent) => Self::of(self.findings.bind(py), parent).map(Some),
            None => {
                Ok(self.findings.get().outer.as_ref().and_then(|outer| outer.bind(py).cast().ok()).cloned())
            }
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
        Self::of(self.findings.bind(py), self.region().whole)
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
