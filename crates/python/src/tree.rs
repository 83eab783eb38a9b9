//! `Resolution.tree`: fresh `ast` nodes, each of which works out its annotations when it is first asked.

use std::sync::{Arc, OnceLock};

use livescope::activity::ReadId;
use livescope::anno::{self, Id, NodeId};
use livescope::syntax::cpython::to_ast;
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};

use crate::activity::{Findings, Functions};
use crate::anno::{Annotations, Field};
use crate::live_values::Values;
use crate::resolution::PyResolution;

/// What the nodes of one tree get their annotations from.
#[pyclass(frozen, module = "livescope._native.resolution")]
pub struct TreeSource {
    resolution: Py<PyResolution>,
    functions: OnceLock<Arc<Functions>>,
    tables: OnceLock<(Py<Findings>, anno::Annotations<ReadId>)>,
}

pub fn annotated_tree<'py>(resolution: &Bound<'py, PyResolution>) -> PyResult<Bound<'py, PyAny>> {
    let (py, analysis) = (resolution.py(), resolution.get().inner().analysis());
    let tree = analysis.parsed(py)?.tree_with_exact_positions(py)?;
    let source = TreeSource {
        resolution: resolution.clone().unbind(),
        functions: OnceLock::new(),
        tables: OnceLock::new(),
    };
    let (source, field, mut functions) = (Py::new(py, source)?, Field::default(), Functions::default());
    let root = to_ast(py, &tree, |node, object, attributes| {
        functions.note(&tree, node, object)?;
        attributes.set_item(field.name(py), Annotations::pending(source.clone_ref(py), node))
    })?;
    source.get().functions.get_or_init(|| Arc::new(functions));
    Ok(root)
}

impl TreeSource {
    /// The annotations of a node, and those among them that the `live_values` pass would have set.
    pub fn annotations<'py>(&self, py: Python<'py>, node: NodeId) -> PyResult<[Bound<'py, PyDict>; 2]> {
        let ((findings, reads), resolution) = (self.tables(py)?, self.resolution.get());
        let (entries, mut values) = (PyDict::new(py), Values::default());
        Findings::annotate(findings.bind(py), node, |key, value| entries.set_item(key, value))?;
        if let Some(&read) = reads.get(node) {
            let reference = resolution.inner().reference(read);
            values = Values::new(py, reference.value(), reference.fqn(py)?, reference.class());
            entries.set_item(
                intern!(py, "reference"),
                resolution.reference_objects(py)?.get_item(read.index())?,
            )?;
        }
        let inferred = values.entries(py)?;
        entries.update(inferred.as_mapping())?;
        Ok([entries, inferred])
    }

    fn tables(&self, py: Python<'_>) -> PyResult<&(Py<Findings>, anno::Annotations<ReadId>)> {
        if let Some(tables) = self.tables.get() {
            return Ok(tables);
        }
        let analysis = self.resolution.get().inner().analysis();
        let (tree, activity) = analysis.tree().zip(analysis.activity()).expect("a tree was made from it");
        let mut reads = anno::Annotations::new();
        for (id, read) in analysis.reads().iter() {
            read.node.map(|node| reads.set(node, id));
        }
        let findings = Findings::new(
            py,
            tree.clone(),
            activity,
            self.functions.get().cloned().unwrap_or_default(),
            None,
        )?;
        Ok(self.tables.get_or_init(|| (findings.unbind(), reads)))
    }
}

#[pymethods]
impl TreeSource {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.resolution)?;
        visit.call(self.tables.get().map(|(findings, _)| findings))
    }
}
