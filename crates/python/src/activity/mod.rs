//! `livescope.activity`: scopes, and what is known of each variable.

mod annotations;
mod findings;
mod scope;

pub use annotations::{name_keys, scope_keys, value};
pub use findings::{Findings, Functions};
use livescope::syntax::cpython::Reading;
use pyo3::prelude::*;
use scope::Scope;

use crate::anno::{Field, Keys, activity_of, read_tree};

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
    let (py, keys) = (node.py(), Keys::get(node.py())?);
    let (tree, objects) = read_tree(&node, Reading::WithoutPositions)?;
    let mut functions = Functions::default();
    objects.iter().try_for_each(|(id, object)| functions.note(&tree, id, object))?;
    let activity = activity_of(&tree);
    let findings = Findings::new(py, tree, activity, functions.finish(), parent_scope.map(Py::into_any))?;
    for (id, object) in objects.iter() {
        let wanted = name_keys(findings.get(), id).with(scope_keys(findings.get(), id));
        if !wanted.is_empty() {
            let entries = Field::default().entries_to_write(object)?;
            wanted
                .iter()
                .try_for_each(|key| entries.set_item(keys.object(py, key), value(&findings, id, key)?))?;
        }
    }
    Ok(node)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Scope>()?;
    module.add_function(wrap_pyfunction!(resolve, module)?)
}
