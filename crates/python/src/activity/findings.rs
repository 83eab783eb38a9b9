//! The activity of one tree, which its annotations share.

use std::collections::HashMap;
use std::sync::Arc;

use livescope::activity::{Activity, RegionId, Regions, Role};
use livescope::anno::{Id, NodeId};
use livescope::syntax::{Kind, Tree};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyWeakrefReference};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::Scope;
use crate::anno::Keys;
use crate::qual_names::name_at;

/// The `ast` objects of a tree's functions. They are held weakly, so a scope does not keep its tree alive.
#[derive(Default)]
pub struct Functions(HashMap<NodeId, Py<PyWeakrefReference>>);

impl Functions {
    #[inline]
    pub fn note(&mut self, tree: &Tree, node: NodeId, object: &Bound<'_, PyAny>) -> PyResult<()> {
        if matches!(tree.kind(node), Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::Lambda) {
            self.0.insert(node, PyWeakrefReference::new(object)?.unbind());
        }
        Ok(())
    }

    pub fn get<'py>(&self, py: Python<'py>, node: NodeId) -> Option<Bound<'py, PyAny>> {
        self.0.get(&node)?.bind(py).upgrade()
    }
}

#[pyclass(frozen, module = "livescope._native.activity")]
pub struct Findings {
    pub(super) tree: Tree,
    pub(super) activity: Activity,
    pub(super) regions: Regions,
    pub(super) functions: Arc<Functions>,
    /// The parent of the outermost scope.
    pub(super) outer: Option<Py<Scope>>,
    /// By region, so that each has one `Scope`.
    scopes: Py<PyDict>,
}

impl Findings {
    pub fn new(
        py: Python<'_>,
        tree: Tree,
        activity: Activity,
        functions: Arc<Functions>,
        outer: Option<Py<Scope>>,
    ) -> PyResult<Bound<'_, Self>> {
        let regions = Regions::of(&tree, &activity);
        Bound::new(py, Self { tree, activity, regions, functions, outer, scopes: PyDict::new(py).unbind() })
    }

    /// Calls `set` with each key and value that the `qual_names` and `activity` passes give a node.
    pub fn annotate<'py>(
        this: &Bound<'py, Self>,
        node: NodeId,
        mut set: impl FnMut(&Py<PyAny>, Bound<'py, PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        let (py, Self { tree, activity, regions, .. }) = (this.py(), this.get());
        let keys = Keys::get(py)?;
        if let Some(name) = name_at(tree, activity.names(), node) {
            set(&keys.qual_name, name.into_bound_py_any(py)?)?;
        }
        if matches!(tree.kind(node), Kind::Name | Kind::Arg) {
            let facts = activity.facts(node).unwrap_or_default();
            set(&keys.is_local, facts.is_local.into_bound_py_any(py)?)?;
            set(&keys.is_parameter, facts.is_parameter.into_bound_py_any(py)?)?;
            set(&keys.is_modified, facts.is_modified.into_bound_py_any(py)?)?;
        }
        for (role, region) in regions.at(node) {
            let key = match role {
                Role::Own => &keys.scope,
                Role::Arguments => &keys.args_scope,
                Role::Condition => &keys.cond_scope,
                Role::Iterate => &keys.iterate_scope,
                Role::Body => &keys.body_scope,
                Role::Orelse => &keys.orelse_scope,
                Role::Function => &keys.args_and_body_scope,
                _ => continue,
            };
            set(key, Self::scope(this, region)?.into_any())?;
        }
        Ok(())
    }

    pub(super) fn scope<'py>(this: &Bound<'py, Self>, region: RegionId) -> PyResult<Bound<'py, Scope>> {
        let fresh = Scope::new(this.clone().unbind(), region);
        let (_, scope) = this.get().scopes.bind(this.py()).set_default_with_result(region.index(), fresh)?;
        Ok(scope.cast_into()?)
    }
}

#[pymethods]
impl Findings {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.outer)?;
        visit.call(&self.scopes)
    }
}
