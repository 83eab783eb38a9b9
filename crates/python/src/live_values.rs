//! `livescope.live_values`: the pass that puts live objects on a caller's tree.

use livescope::activity::Reads;
use livescope::anno::Annotations;
use livescope::live_values::cpython::{Context, NodeValues, resolve_tree};
use livescope::syntax::cpython::Reading;
use livescope_runtime::enter;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::anno::{Field, activity_of, read_tree};

type Object<'py> = Bound<'py, PyAny>;

/// Sets `"live_val"`, `"fqn"`, `"type"` and `"type_fqn"` on the nodes under `node`, and returns `node`.
///
/// `literals` replaces names of the context's namespace. A missing attribute is an `AttributeError`.
#[pyfunction]
#[pyo3(signature = (node, context, literals = None))]
fn resolve<'py>(
    node: Object<'py>,
    context: &Object<'py>,
    literals: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    enter()?;
    let (tree, objects) = read_tree(&node, Reading::Whole)?;
    let reads = activity_of(&tree).into_reads(&tree);
    let mut context = read_context(&reads, context)?;
    context.literals = literals;

    let mut declared = Annotations::new();
    for (id, object) in objects.iter() {
        if let Some(values) =
            NodeValues::declared(node.py(), |key| Field::default().get_declared(object, key))?
        {
            declared.set(id, values);
        }
    }
    let found = resolve_tree(&tree, context, declared)?;
    for (id, object) in objects.iter() {
        Field::default()
            .replace_inferred(object, found.get(id).map(|values| values.entries(node.py())).transpose()?)?;
    }
    Ok(node)
}

/// Any object with these attributes will do, such as `pyct`'s own `EntityContext`.
fn read_context<'a, 'py>(reads: &'a Reads, given: &Object<'py>) -> PyResult<Context<'a, 'py>> {
    let table = |name| Ok::<_, PyErr>(given.getattr_opt(name)?.filter(|table| !table.is_none()));
    let Some(namespace) = table("namespace")? else {
        let found = given.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "context must be a live_values.Context with a namespace, not {found}"
        )));
    };
    let mut context = Context::new(reads, namespace);
    (context.arg_values, context.arg_types) = (table("arg_values")?, table("arg_types")?);
    Ok(context)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(resolve, module)?)
}
