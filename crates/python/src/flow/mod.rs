//! `livescope.flow`: liveness, reaching definitions and the variables of a block.

mod annotations;
mod block;

use std::sync::Arc;

pub use annotations::{FlowAnnotations, keys_at};
use block::PyBlock;
use livescope::syntax::cpython::Reading;
use livescope_runtime::enter;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::anno::{Field, Key, Keys, Pending, SharedAnalysis, activity_of, read_tree};
use crate::qual_names::NameObjects;

type Object<'py> = Bound<'py, PyAny>;

/// Sets liveness, definitions and blocks on the nodes under `node`, and returns `node`.
///
/// `definition_factory` is called with no arguments to make each `Definition`.
#[pyfunction]
#[pyo3(signature = (node, definition_factory = None))]
fn resolve<'py>(node: Object<'py>, definition_factory: Option<Object<'py>>) -> PyResult<Object<'py>> {
    enter()?;
    let (py, field) = (node.py(), Field::default());
    let (tree, objects) = read_tree(&node, Reading::WithoutPositions)?;
    let activity = activity_of(&tree);
    let names = Arc::new(NameObjects::new(activity.names(), activity.symbols()));
    let found =
        FlowAnnotations::new(py, &tree, &activity, names, definition_factory, |id| Some(&objects[id]))?;
    let (analysis, keys) = (Py::new(py, SharedAnalysis(Box::new(found)))?, Keys::get(py)?);
    for (id, object) in objects.iter() {
        let wanted = keys_at(&tree, id);
        if wanted.is_empty() {
            continue;
        }
        let pending = Bound::new(py, Pending { analysis: analysis.clone_ref(py), node: id })?;
        let (is_plain, entries) = (field.is_plain(object)?, field.entries_to_write(object)?);
        for key in wanted.iter() {
            let value = if is_plain { pending.get().value(py, key)? } else { pending.clone().into_any() };
            entries.set_item(keys.object(py, key), value)?;
        }
    }
    Ok(node)
}

/// Returns the `Block` of an annotated `if`, `for`, `while`, `try`, `with` or `match` statement.
#[pyfunction(name = "block")]
fn block_of<'py>(statement: &Object<'py>) -> PyResult<Object<'py>> {
    let py = statement.py();
    if let Some(block) = Field::default().get(statement, Keys::get(py)?.object(py, Key::Block))? {
        return Ok(block);
    }
    let (ast, found) = (py.import("ast")?, statement.get_type().name()?);
    for class in ["If", "For", "AsyncFor", "While", "Try", "TryStar", "With", "AsyncWith", "Match"] {
        if statement.is_instance(&ast.getattr(class)?)? {
            return Err(PyValueError::new_err(format!(
                "this {found} has no block yet: call flow.resolve on its function"
            )));
        }
    }
    Err(PyTypeError::new_err(format!(
        "a block is an if, for, while, try, with or match statement, not {found}"
    )))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyBlock>()?;
    module.add_function(wrap_pyfunction!(resolve, module)?)?;
    module.add_function(wrap_pyfunction!(block_of, module)?)
}
