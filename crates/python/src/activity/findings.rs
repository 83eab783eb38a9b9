//! The activity of one tree, which its annotations share.

use std::sync::{Arc, OnceLock};

use livescope::activity::{Activity, Regions};
use livescope::anno::NodeId;
use livescope::syntax::{Kind, Tree};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};

use crate::qual_names::NameObjects;

/// The `ast` objects of a tree's functions. They are held weakly, so a scope does not keep its tree alive.
#[derive(Default)]
pub struct Functions(Vec<(NodeId, Py<PyWeakrefReference>)>);

impl Functions {
    #[inline]
    pub fn note(&mut self, tree: &Tree, node: NodeId, object: &Bound<'_, PyAny>) -> PyResult<()> {
        if matches!(tree.kind(node), Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::Lambda) {
            self.0.push((node, PyWeakrefReference::new(object)?.unbind()));
        }
        Ok(())
    }

    /// Sorts the functions for look-up.
    pub fn finish(mut self) -> Arc<Self> {
        self.0.sort_unstable_by_key(|&(node, _)| node);
        Arc::new(self)
    }

    pub fn get<'py>(&self, py: Python<'py>, node: NodeId) -> Option<Bound<'py, PyAny>> {
        self.0[self.0.binary_search_by_key(&node, |&(node, _)| node).ok()?].1.bind(py).upgrade()
    }
}

#[pyclass(frozen, module = "livescope._native.activity")]
pub struct Findings {
    pub tree: Tree,
    pub activity: Activity,
    pub names: Arc<NameObjects>,
    pub(super) functions: Arc<Functions>,
    /// The `Scope` that is the parent of the outermost one.
    pub(super) outer: Option<Py<PyAny>>,
    /// By region, so that each has one `Scope`.
    pub(super) scopes: Py<PyDict>,
    regions: OnceLock<Regions>,
}

impl Findings {
    pub fn new(
        py: Python<'_>,
        tree: Tree,
        activity: Activity,
        functions: Arc<Functions>,
        outer: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'_, Self>> {
        let names = Arc::new(NameObjects::new(activity.names(), activity.symbols()));
        let (scopes, regions) = (PyDict::new(py).unbind(), OnceLock::new());
        Bound::new(py, Self { tree, activity, names, functions, outer, scopes, regions })
    }

    pub(super) fn regions(&self) -> &Regions {
        self.regions.get_or_init(|| Regions::of(&self.tree, &self.activity))
    }
}

#[pymethods]
impl Findings {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.outer)?;
        visit.call(&self.scopes)
    }
}
