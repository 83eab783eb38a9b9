//! `livescope.anno`: annotations on `ast` nodes.

mod holder;
mod keys;

use std::collections::HashSet;

pub use holder::Annotations;
pub use keys::Keys;
use livescope_runtime::intern;
use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyMapping, PyString};

type Object<'py> = Bound<'py, PyAny>;

/// The attribute in which a node keeps its annotations.
#[derive(Default)]
pub struct Field(Option<Py<PyString>>);

impl FromPyObject<'_, '_> for Field {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(name.extract()?)))
    }
}

impl Field {
    pub fn name<'a, 'py>(&'a self, py: Python<'py>) -> &'a Bound<'py, PyString> {
        self.0.as_ref().map_or_else(|| intern!(py, "___pyct_anno"), |name| name.bind(py))
    }

    /// The node's annotations: ours, or the plain dictionary that `pyct` left there.
    fn entries<'py>(&self, node: &Object<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let name = self.name(node.py());
        let Some(holder) = node.getattr_opt(name)? else { return Ok(None) };
        if let Ok(holder) = holder.cast_exact::<Annotations>() {
            return Ok(Some(holder.get().entries(node.py())?.clone()));
        }
        let refusal = |_| PyTypeError::new_err(format!("the node's {name:?} does not hold annotations"));
        holder.cast_into().map(Some).map_err(refusal)
    }

    /// The node's annotations, which are added if it has none.
    pub fn entries_to_write<'py>(&self, node: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
        if let Some(entries) = self.entries(node)? {
            return Ok(entries);
        }
        let entries = PyDict::new(node.py());
        node.setattr(self.name(node.py()), Annotations::new(entries.clone()))?;
        Ok(entries)
    }

    pub fn get<'py>(&self, node: &Object<'py>, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        self.entries(node)?.map_or(Ok(None), |entries| entries.get_item(key))
    }

    fn inferred<'py>(&self, node: &Object<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let holder =
            node.getattr_opt(self.name(node.py()))?.and_then(|holder| holder.cast_into::<Annotations>().ok());
        holder
            .map(|holder| Ok(holder.get().contents(node.py())?.inferred.bind(node.py()).clone()))
            .transpose()
    }

    /// The annotation under `key`, unless [`Field::replace_inferred`] put it there.
    pub fn get_declared<'py>(&self, node: &Object<'py>, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(value) = self.get(node, key)? else { return Ok(None) };
        let inferred = self.inferred(node)?.map_or(Ok(None), |inferred| inferred.get_item(key))?;
        Ok(Some(value).filter(|value| inferred.is_none_or(|inferred| !inferred.is(value))))
    }

    /// Takes away what the last call put on the node, and adds `fresh`.
    pub fn replace_inferred<'py>(
        &self,
        node: &Object<'py>,
        fresh: Option<Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        if let Some(inferred) = self.inferred(node)? {
            for key in inferred.keys() {
                if self.get_declared(node, &key)?.is_none() {
                    self.remove(node, &key)?;
                }
            }
            inferred.clear();
        }
        for (key, value) in fresh.into_iter().flatten() {
            self.entries_to_write(node)?.set_item(&key, &value)?;
            self.inferred(node)?.map(|inferred| inferred.set_item(key, value)).transpose()?;
        }
        Ok(())
    }

    /// Whether there was such an annotation.
    pub fn remove(&self, node: &Object<'_>, key: &Object<'_>) -> PyResult<bool> {
        let Some(entries) = self.entries(node)? else { return Ok(false) };
        if !entries.contains(key)? {
            return Ok(false);
        }
        entries.del_item(key)?;
        if entries.is_empty() {
            node.delattr(self.name(node.py()))?;
        }
        Ok(true)
    }

    /// As in `pyct`: `AttributeError` on a node with no annotations, else `KeyError`.
    fn missing(&self, node: &Object<'_>, key: &Object<'_>) -> PyErr {
        node.getattr(self.name(node.py()))
            .err()
            .unwrap_or_else(|| PyKeyError::new_err((key.clone().unbind(),)))
    }
}

/// An argument for which `None` is a value like any other.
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
    Ok(field_name.get(node, key)?.is_some())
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
    PyFrozenSet::new(node.py(), field_name.entries(node)?.iter().flat_map(|entries| entries.keys()))
}

/// On every node of a tree, copies the annotation under each key of `copy_map` to the key that it maps to.
#[pyfunction]
#[pyo3(signature = (node, copy_map, field_name = Field::default()))]
fn dup<'py>(node: Object<'py>, copy_map: &Bound<'py, PyMapping>, field_name: Field) -> PyResult<()> {
    let children = node.py().import("ast")?.getattr("iter_child_nodes")?;
    let pairs: Vec<(Object<'py>, Object<'py>)> = copy_map.items()?.extract()?;
    // Unlike `ast.walk`, this ends on a tree that contains itself.
    let (mut seen, mut nodes, mut next) = (HashSet::from([node.as_ptr()]), vec![node], 0);
    while let Some(node) = nodes.get(next).cloned() {
        for (from, to) in &pairs {
            if let Some(value) = field_name.get(&node, from)? {
                field_name.entries_to_write(&node)?.set_item(to, value)?;
            }
        }
        for child in children.call1((node,))?.try_iter()? {
            nodes.extend(Some(child?).filter(|child| seen.insert(child.as_ptr())));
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
