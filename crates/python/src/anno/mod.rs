//! `livescope.anno`: annotations on `ast` nodes.

mod callers_tree;
mod field;
mod holder;
mod keys;
mod lazy;

use std::collections::HashSet;

pub use callers_tree::{activity_of, read_tree};
pub use field::Field;
pub use holder::Annotations;
pub use keys::{Key, KeySet, Keys};
pub use lazy::{Analysis, Pending, SharedAnalysis};
use livescope_runtime::intern;
use livescope_runtime::object::optional_attribute;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyList, PyMapping};

type Object<'py> = Bound<'py, PyAny>;

/// An optional argument for which `None` is an ordinary value.
pub struct Given<'py>(pub Option<Object<'py>>);

impl<'py> FromPyObject<'_, 'py> for Given<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(value.to_owned())))
    }
}

/// Returns the annotation under `key`, or `default` if that is given and there is none.
#[pyfunction]
#[pyo3(signature = (node, key, default = Given(None), field_name = Field::default()))]
fn getanno<'py>(
    node: &Object<'py>,
    key: &Object<'py>,
    default: Given<'py>,
    field_name: Field,
) -> PyResult<Object<'py>> {
    field_name.get(node, key)?.or(default.0).ok_or_else(|| field_name.missing(node, key))
}

/// Returns whether the node has an annotation under `key`.
#[pyfunction]
#[pyo3(signature = (node, key, field_name = Field::default()))]
fn hasanno<'py>(node: &Object<'py>, key: &Object<'py>, field_name: Field) -> PyResult<bool> {
    field_name.has(node, key)
}

/// Stores `value` on the node, under any hashable `key`.
#[pyfunction]
#[pyo3(signature = (node, key, value, field_name = Field::default()))]
fn setanno(node: &Object<'_>, key: &Object<'_>, value: &Object<'_>, field_name: Field) -> PyResult<()> {
    field_name.entries_to_write(node)?.set_item(key, value)
}

/// Removes the annotation under `key`, which must exist.
#[pyfunction]
#[pyo3(signature = (node, key, field_name = Field::default()))]
fn delanno(node: &Object<'_>, key: &Object<'_>, field_name: Field) -> PyResult<()> {
    if field_name.remove(node, key)? { Ok(()) } else { Err(field_name.missing(node, key)) }
}

/// Gives `to_node` the annotation that `from_node` has under `key`, if any.
#[pyfunction]
#[pyo3(signature = (from_node, to_node, key, field_name = Field::default()))]
fn copyanno<'py>(
    from_node: &Object<'py>,
    to_node: &Object<'py>,
    key: &Object<'py>,
    field_name: Field,
) -> PyResult<()> {
    field_name.get(from_node, key)?.map_or(Ok(()), |value| setanno(to_node, key, &value, field_name))
}

/// Returns the keys of the node's annotations.
#[pyfunction(name = "keys")]
#[pyo3(signature = (node, field_name = Field::default()))]
fn keys_of<'py>(node: &Object<'py>, field_name: Field) -> PyResult<Bound<'py, PyFrozenSet>> {
    field_name.keys(node)
}

/// On every node of a tree, copies the annotation under each key of `copy_map` to the key that it maps to.
#[pyfunction]
#[pyo3(signature = (node, copy_map, field_name = Field::default()))]
fn dup<'py>(node: Object<'py>, copy_map: &Bound<'py, PyMapping>, field_name: Field) -> PyResult<()> {
    let (py, node_class) = (node.py(), node.py().import("ast")?.getattr("AST")?);
    let pairs: Vec<(Object<'py>, Object<'py>)> = copy_map.items()?.extract()?;
    // Unlike `ast.walk`, this terminates on a cyclic tree.
    let (mut seen, mut nodes, mut next) = (HashSet::from([node.as_ptr()]), vec![node], 0);
    while let Some(node) = nodes.get(next).cloned() {
        for (from, to) in &pairs {
            if let Some(value) = field_name.get(&node, from)? {
                field_name.entries_to_write(&node)?.set_item(to, value)?;
            }
        }
        for name in node.getattr(intern!(py, "_fields"))?.try_iter()? {
            let Some(value) = optional_attribute(&node, name?.cast()?)? else { continue };
            let items =
                value.cast::<PyList>().map_or_else(|_| vec![value.clone()], |list| list.iter().collect());
            for item in items {
                if item.is_instance(&node_class)? && seen.insert(item.as_ptr()) {
                    nodes.push(item);
                }
            }
        }
        next += 1;
    }
    Ok(())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Annotations>()?;
    module.add_function(wrap_pyfunction!(getanno, module)?)?;
    module.add_function(wrap_pyfunction!(hasanno, module)?)?;
    module.add_function(wrap_pyfunction!(setanno, module)?)?;
    module.add_function(wrap_pyfunction!(delanno, module)?)?;
    module.add_function(wrap_pyfunction!(copyanno, module)?)?;
    module.add_function(wrap_pyfunction!(keys_of, module)?)?;
    module.add_function(wrap_pyfunction!(dup, module)?)
}
