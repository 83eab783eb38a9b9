//! `livescope.live_values`: the pass that puts live objects on a caller's tree.

mod values;

use livescope::activity::{ReadId, Reads};
use livescope::anno::Annotations;
use livescope::live_values::cpython::{Context, fully_qualified_name};
use livescope::live_values::{self, Outcomes};
use livescope::namespace::cpython::instance_attribute_of_class;
use livescope::syntax::cpython::{Objects, from_ast};
use livescope::syntax::{Access, Kind, Tree};
use livescope_runtime::enter;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
pub use values::Values;

use crate::anno::Field;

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
    let (tree, objects) = from_ast(&node)?;
    let reads = crate::activity::analyse(&tree).into_reads(&tree);
    let mut context = read_context(&reads, context)?;
    context.literals = literals;

    let mut declared = Annotations::new();
    for (id, object) in objects.iter() {
        if let Some(values) = Values::set_by_caller(object)? {
            values.class.clone().map(|class| context.classes.set(id, class));
            declared.set(id, values);
        }
    }
    let outcomes = live_values::resolve(&reads, &mut context)?;
    let outcomes: Outcomes<_> = outcomes.into_iter().map(|outcome| outcome.map(Bound::unbind)).collect();

    let mut found = Annotations::new();
    for (id, read) in reads.iter() {
        let values = values_of_read(node.py(), &reads, &outcomes, id, &declared)?;
        read.node.map(|node| found.set(node, values));
    }
    for id in tree.nodes().filter(|&id| tree.kind(id) == Kind::ClassDef) {
        let name = tree.identifier(id).map_or("", |name| &tree.symbols()[name]);
        found.set(id, Values { value: context.in_namespace(name)?, ..Values::default() });
    }
    follow_declarations(&tree, &objects, &mut declared, &mut found)?;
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

fn values_of_read<'py>(
    py: Python<'py>,
    reads: &Reads,
    outcomes: &Outcomes<Py<PyAny>>,
    id: ReadId,
    declared: &Annotations<Values<'py>>,
) -> PyResult<Values<'py>> {
    let outcome = &outcomes[id];
    let fqn = fully_qualified_name(py, reads, outcomes, id);
    let mut values = Values::new(py, outcome.value.as_ref().ok(), fqn, outcome.class.as_ref());
    let class_name_at = |read: ReadId| declared.get(reads[read].node?)?.class_name.clone();
    if let Some(Values { class: Some(class), class_name, .. }) =
        reads[id].node.and_then(|node| declared.get(node))
    {
        // The caller's own annotations stay as they are.
        (values.class, values.class_name) = (None, Values::name_of(class).filter(|_| class_name.is_none()));
    }
    // The name of what was found on a class starts with the caller's name for that class.
    let instance = std::iter::successors(Some(id), |&read| reads[read].step.base())
        .find(|&read| outcomes[read].value.is_err());
    if let (Some(name), Some(class_name)) = (&mut values.name, instance.and_then(class_name_at)) {
        name.splice(..1, class_name);
    }
    Ok(values)
}

/// Gives a value to `node.name` where the caller has said what `node` is and the resolver cannot, as for `f().name`.
fn follow_declarations<'py>(
    tree: &Tree,
    objects: &Objects<'py>,
    declared: &mut Annotations<Values<'py>>,
    found: &mut Annotations<Values<'py>>,
) -> PyResult<()> {
    for (node, _) in found.iter().filter(|(_, values)| values.value.is_some()) {
        declared.remove(node);
    }
    for node in tree.nodes().rev() {
        let Some(Access::Attribute(base, name)) = tree.access(node) else { continue };
        let Some(known) = declared.get(base).filter(|_| tree.is_load(node)) else { continue };
        let (py, name) = (objects[node].py(), &tree.symbols()[name]);
        let (value, prefix) =
            match (&known.value, known.class.as_ref().and_then(|class| class.cast::<PyType>().ok())) {
                (Some(object), _) => (Some(Context::required_attribute(object, name)?), known.name.clone()),
                (None, Some(class)) if !found.has(base) => (
                    instance_attribute_of_class(class, &PyString::new(py, name)),
                    known.class_name.clone().or_else(|| Values::name_of(class)),
                ),
                _ => continue,
            };
        if value.is_some() {
            let values = Values {
                value,
                name: prefix.map(|prefix| [prefix, vec![name.into()]].concat()),
                ..Values::default()
            };
            // What an instance gives for a descriptor is not known, so the chain ends there.
            if known.value.is_some()
                || !values.value.as_ref().is_some_and(live_values::cpython::is_descriptor)
            {
                declared.set(node, values.clone());
            }
            found.set(node, values);
        }
    }
    Ok(())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(resolve, module)?)
}
