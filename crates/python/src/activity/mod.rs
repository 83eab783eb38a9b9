//! `livescope.activity`: scopes, and what is known of each variable.

mod findings;
mod scope;

use std::sync::Arc;

pub use findings::{Findings, Functions};
use livescope::activity::{Activity, Options};
use livescope::syntax::Tree;
use livescope::syntax::cpython::from_ast;
use pyo3::prelude::*;
use scope::Scope;

use crate::anno::Field;

/// The activity of a caller's tree, as the running Python would compile it.
pub fn analyse(tree: &Tree) -> Activity {
    Activity::with_options(tree, Options::default().deferred_annotations(cfg!(Py_3_14)))
}

/// Sets scopes and facts about variables on the nodes under `node`, and returns `node`.
///
/// `context` is not used. `parent_scope` becomes the parent of the outermost scope.
#[pyfunction]
#[pyo3(signature = (node, context = None, parent_scope = None))]
fn resolve<'py>(
    node: Bound<'py, PyAny>,
    context: Option<&Bound<'py, PyAny>>,
    parent_scope: Option<Py<Scope>>,
) -> PyResult<Bound<'py, PyAny>> {
    let _ = context;
    let (tree, objects) = from_ast(&node)?;
    let mut functions = Functions::default();
    objects.iter().try_for_each(|(id, object)| functions.note(&tree, id, object))?;
    let activity = analyse(&tree);
    let findings = Findings::new(node.py(), tree, activity, Arc::new(functions), parent_scope)?;
    for (id, object) in objects.iter() {
        Findings::annotate(&findings, id, |key, value| {
            Field::default().entries_to_write(object)?.set_item(key, value)
        })?;
    }
    Ok(node)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Scope>()?;
    module.add_function(wrap_pyfunction!(resolve, module)?)
}
