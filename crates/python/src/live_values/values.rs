//! The four annotations that tell what a node is at run time.

use livescope::namespace::cpython::name_of;
use livescope_runtime::intern;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::anno::Field;

type Object<'py> = Bound<'py, PyAny>;

#[derive(Clone, Default)]
pub struct Values<'py> {
    /// `"live_val"`
    pub value: Option<Object<'py>>,
    /// `"fqn"`
    pub name: Option<Vec<String>>,
    /// `"type"`
    pub class: Option<Object<'py>>,
    /// `"type_fqn"`
    pub class_name: Option<Vec<String>>,
}

fn keys(py: Python<'_>) -> [&Bound<'_, PyString>; 4] {
    [intern!(py, "live_val"), intern!(py, "fqn"), intern!(py, "type"), intern!(py, "type_fqn")]
}

impl<'py> Values<'py> {
    pub fn new(
        py: Python<'py>,
        value: Option<&Py<PyAny>>,
        name: Option<Vec<String>>,
        class: Option<&Py<PyAny>>,
    ) -> Self {
        let [value, class] = [value, class].map(|object| object.map(|object| object.bind(py).clone()));
        Self { value, name, class_name: class.as_ref().and_then(Self::name_of), class }
    }

    pub fn name_of(class: &Object<'py>) -> Option<Vec<String>> {
        Some(vec![name_of(class)?.to_string_lossy().into_owned()])
    }

    /// Those of the node's annotations that no earlier run of the pass put there.
    pub fn set_by_caller(node: &Object<'py>) -> PyResult<Option<Self>> {
        let [value, name, class, class_name] =
            keys(node.py()).map(|key| Field::default().get_declared(node, key));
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
