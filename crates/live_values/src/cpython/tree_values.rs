//! The live objects of the nodes of a caller's tree, as `pyct`'s `live_values` pass gives them.
//!
//! A caller may *declare* a node's value or class beforehand. That also reaches what the resolver cannot:
//!
//! ```python
//! make().size   # with `make()` declared to be a Box, this is `Box.size`
//! ```

use livescope_activity::{ReadId, Reads};
use livescope_anno::Annotations;
use livescope_namespace::cpython::{instance_attribute_of_class, name_of};
use livescope_runtime::descriptor::is_descriptor;
use livescope_runtime::intern;
use livescope_syntax::{Access, Kind, Tree};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use super::{Context, fully_qualified_name};
use crate::Outcomes;

type Object<'py> = Bound<'py, PyAny>;

/// The four annotations that tell what a node is at run time.
#[derive(Clone, Default)]
pub struct NodeValues<'py> {
    /// `"live_val"`
    pub value: Option<Object<'py>>,
    /// `"fqn"`
    pub name: Option<Vec<String>>,
    /// `"type"`
    pub class: Option<Object<'py>>,
    /// `"type_fqn"`
    pub class_name: Option<Vec<String>>,
}

fn keys<'py>(py: Python<'py>) -> [&'py Bound<'py, PyString>; 4] {
    [intern!(py, "live_val"), intern!(py, "fqn"), intern!(py, "type"), intern!(py, "type_fqn")]
}

impl<'py> NodeValues<'py> {
    /// The annotations of a resolved read.
    pub fn new(
        py: Python<'py>,
        value: Option<&Py<PyAny>>,
        name: Option<Vec<String>>,
        class: Option<&Py<PyAny>>,
    ) -> Self {
        let [value, class] = [value, class].map(|object| object.map(|object| object.bind(py).clone()));
        Self { value, name, class_name: class.as_ref().and_then(Self::name_of), class }
    }

    fn name_of(class: &Object<'py>) -> Option<Vec<String>> {
        Some(vec![name_of(class)?.to_string_lossy().into_owned()])
    }

    /// The annotations that the caller has set on a node, if any. `annotation` reads one by its key.
    pub fn declared(
        py: Python<'py>,
        annotation: impl Fn(&Bound<'py, PyString>) -> PyResult<Option<Object<'py>>>,
    ) -> PyResult<Option<Self>> {
        let [value, name, class, class_name] = keys(py).map(annotation);
        let path = |given: Option<Object<'py>>| {
            let refusal =
                |_| PyTypeError::new_err(r#"the annotations "fqn" and "type_fqn" must be tuples of str"#);
            given.map(|given| given.extract().map_err(refusal)).transpose()
        };
        let (value, class) = (value?, class?);
        if value.is_none() && class.is_none() {
            return Ok(None);
        }
        Ok(Some(Self { value, name: path(name?)?, class, class_name: path(class_name?)? }))
    }

    /// The annotations that have a value, by their keys.
    pub fn entries(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let tuple = |path: &Option<Vec<String>>| {
            path.as_ref().map(|path| PyTuple::new(py, path).map(Bound::into_any)).transpose()
        };
        let values = [self.value.clone(), tuple(&self.name)?, self.class.clone(), tuple(&self.class_name)?];
        let entries = PyDict::new(py);
        for (key, value) in keys(py).into_iter().zip(values) {
            value.map(|value| entries.set_item(key, value)).transpose()?;
        }
        Ok(entries)
    }
}

/// The annotations of each node of `tree`. `context` must have been made for this tree's reads.
pub fn resolve_tree<'py>(
    tree: &Tree,
    mut context: Context<'_, 'py>,
    mut declared: Annotations<NodeValues<'py>>,
) -> PyResult<Annotations<NodeValues<'py>>> {
    let (py, reads) = (context.namespace.py(), context.reads);
    for (node, values) in declared.iter() {
        values.class.clone().map(|class| context.classes.set(node, class));
    }
    let outcomes = crate::resolve(reads, &mut context)?;
    let outcomes: Outcomes<_> = outcomes.into_iter().map(|outcome| outcome.map(Bound::unbind)).collect();

    let mut found = Annotations::new();
    for (id, read) in reads.iter() {
        let values = values_of_read(py, reads, &outcomes, id, &declared)?;
        read.node.map(|node| found.set(node, values));
    }
    for id in tree.nodes().filter(|&id| tree.kind(id) == Kind::ClassDef) {
        let name = tree.identifier(id).map_or("", |name| &tree.symbols()[name]);
        found.set(id, NodeValues { value: context.in_namespace(name)?, ..NodeValues::default() });
    }
    follow_declarations(py, tree, &mut declared, &mut found)?;
    Ok(found)
}

fn values_of_read<'py>(
    py: Python<'py>,
    reads: &Reads,
    outcomes: &Outcomes<Py<PyAny>>,
    id: ReadId,
    declared: &Annotations<NodeValues<'py>>,
) -> PyResult<NodeValues<'py>> {
    let outcome = &outcomes[id];
    let fqn = fully_qualified_name(py, reads, outcomes, id);
    let mut values = NodeValues::new(py, outcome.value.as_ref().ok(), fqn, outcome.class.as_ref());
    let class_name_at = |read: ReadId| declared.get(reads[read].node?)?.class_name.clone();
    if let Some(NodeValues { class: Some(class), class_name, .. }) =
        reads[id].node.and_then(|node| declared.get(node))
    {
        // The caller's own annotations stay as they are.
        (values.class, values.class_name) =
            (None, NodeValues::name_of(class).filter(|_| class_name.is_none()));
    }
    // For an attribute found on a class, the qualified name starts with the caller's name for that class.
    let instance = std::iter::successors(Some(id), |&read| reads[read].step.base())
        .find(|&read| outcomes[read].value.is_err());
    if let (Some(name), Some(class_name)) = (&mut values.name, instance.and_then(class_name_at)) {
        name.splice(..1, class_name);
    }
    Ok(values)
}

/// Resolves `node.name` where only the caller's declaration says what `node` is, as for `f().name`.
fn follow_declarations<'py>(
    py: Python<'py>,
    tree: &Tree,
    declared: &mut Annotations<NodeValues<'py>>,
    found: &mut Annotations<NodeValues<'py>>,
) -> PyResult<()> {
    for (node, _) in found.iter().filter(|(_, values)| values.value.is_some()) {
        declared.remove(node);
    }
    for node in tree.nodes().rev() {
        let Some(Access::Attribute(base, name)) = tree.access(node) else { continue };
        let Some(known) = declared.get(base).filter(|_| tree.is_load(node)) else { continue };
        let name = &tree.symbols()[name];
        let (value, prefix) =
            match (&known.value, known.class.as_ref().and_then(|class| class.cast::<PyType>().ok())) {
                (Some(object), _) => (Some(Context::required_attribute(object, name)?), known.name.clone()),
                (None, Some(class)) if !found.has(base) => (
                    instance_attribute_of_class(class, &PyString::new(py, name)),
                    known.class_name.clone().or_else(|| NodeValues::name_of(class)),
                ),
                _ => continue,
            };
        if value.is_some() {
            let values = NodeValues {
                value,
                name: prefix.map(|prefix| [prefix, vec![name.into()]].concat()),
                ..NodeValues::default()
            };
            // A descriptor's value on an instance is unknown, so stop there.
            if known.value.is_some() || !values.value.as_ref().is_some_and(is_descriptor) {
                declared.set(node, values.clone());
            }
            found.set(node, values);
        }
    }
    Ok(())
}
