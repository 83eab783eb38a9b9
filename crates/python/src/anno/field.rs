//! The attribute in which a node keeps its annotations.

use livescope_runtime::intern;
use livescope_runtime::object::optional_attribute;
use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyString};

use super::holder::Annotations;

type Object<'py> = Bound<'py, PyAny>;

/// The name of that attribute, and the operations on what it holds.
#[derive(Default)]
pub struct Field(Option<Py<PyString>>);

/// The kinds of value in that attribute.
enum FieldValue<'py> {
    Absent,
    Ours(Bound<'py, Annotations>),
    /// The plain dictionary that `pyct` leaves.
    Plain(Bound<'py, PyDict>),
}

impl FromPyObject<'_, '_> for Field {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(name.extract()?)))
    }
}

impl Field {
    #[inline]
    pub fn name<'a, 'py>(&'a self, py: Python<'py>) -> &'a Bound<'py, PyString> {
        self.0.as_ref().map_or_else(|| intern!(py, "___pyct_anno"), |name| name.bind(py))
    }

    #[inline]
    pub fn get<'py>(&self, node: &Object<'py>, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        match self.holder(node)? {
            FieldValue::Absent => Ok(None),
            FieldValue::Ours(holder) => holder.get().get(key),
            FieldValue::Plain(entries) => entries.get_item(key),
        }
    }

    #[inline]
    pub fn has(&self, node: &Object<'_>, key: &Object<'_>) -> PyResult<bool> {
        match self.holder(node)? {
            FieldValue::Absent => Ok(false),
            FieldValue::Ours(holder) => holder.get().__contains__(key),
            FieldValue::Plain(entries) => entries.contains(key),
        }
    }

    pub fn keys<'py>(&self, node: &Object<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        match self.holder(node)? {
            FieldValue::Absent => PyFrozenSet::empty(node.py()),
            FieldValue::Ours(holder) => holder.get().key_set(node.py()),
            FieldValue::Plain(entries) => PyFrozenSet::new(node.py(), entries.keys()),
        }
    }

    /// The node's dictionary, which is added if it has none.
    #[inline]
    pub fn entries_to_write<'py>(&self, node: &Object<'py>) -> PyResult<Bound<'py, PyDict>> {
        let entries = match self.holder(node)? {
            FieldValue::Absent => PyDict::new(node.py()),
            FieldValue::Ours(holder) => return holder.get().entries(node.py()).cloned(),
            FieldValue::Plain(entries) => return Ok(entries),
        };
        node.setattr(self.name(node.py()), Annotations::new(entries.clone()))?;
        Ok(entries)
    }

    /// Whether the node has a plain dictionary. Other code reads that directly, so it must hold no pending values.
    pub fn is_plain(&self, node: &Object<'_>) -> PyResult<bool> {
        Ok(matches!(self.holder(node)?, FieldValue::Plain(_)))
    }

    /// Whether there was such an annotation.
    pub fn remove(&self, node: &Object<'_>, key: &Object<'_>) -> PyResult<bool> {
        if !self.has(node, key)? {
            return Ok(false);
        }
        let entries = self.entries_to_write(node)?;
        entries.del_item(key)?;
        if entries.is_empty() {
            node.delattr(self.name(node.py()))?;
        }
        Ok(true)
    }

    /// The annotation under `key`, unless [`Field::replace_inferred`] put it there.
    pub fn get_declared<'py>(&self, node: &Object<'py>, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        if !self.has(node, key)? {
            return Ok(None);
        }
        let inferred = self.inferred(node)?.map_or(Ok(None), |inferred| inferred.get_item(key))?;
        Ok(self.get(node, key)?.filter(|value| inferred.is_none_or(|inferred| !inferred.is(value))))
    }

    /// Removes the annotations that the previous call added, and adds `fresh`.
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

    /// As in `pyct`: `AttributeError` on a node with no annotations, else `KeyError`.
    pub(super) fn missing(&self, node: &Object<'_>, key: &Object<'_>) -> PyErr {
        node.getattr(self.name(node.py()))
            .err()
            .unwrap_or_else(|| PyKeyError::new_err((key.clone().unbind(),)))
    }

    #[inline]
    fn holder<'py>(&self, node: &Object<'py>) -> PyResult<FieldValue<'py>> {
        let name = self.name(node.py());
        let Some(holder) = optional_attribute(node, name)? else { return Ok(FieldValue::Absent) };
        let refusal = |_| PyTypeError::new_err(format!("the node's {name:?} does not hold annotations"));
        match holder.cast_into_exact() {
            Ok(ours) => Ok(FieldValue::Ours(ours)),
            Err(other) => other.into_inner().cast_into().map(FieldValue::Plain).map_err(refusal),
        }
    }

    fn inferred<'py>(&self, node: &Object<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        match self.holder(node)? {
            FieldValue::Ours(holder) => holder.get().inferred(node.py()).cloned().map(Some),
            _ => Ok(None),
        }
    }
}
