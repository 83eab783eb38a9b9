//! `livescope.qual_names`: the `QN` class, and the pass that puts one on each named node.

mod objects;
mod qn;

use livescope::qual_names::{Names, ParseError, QualName};
use livescope::syntax::cpython::{Reading, parse_expression};
pub use objects::NameObjects;
use pyo3::exceptions::{PySyntaxError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
pub use qn::PyQualName;

use crate::anno::{Field, Key, Keys, read_tree};

/// A `QN`, or text that spells one. Other text is a `ValueError`, and anything else a `TypeError`.
pub fn name_or_text(name: &Bound<'_, PyAny>) -> PyResult<QualName> {
    let py = name.py();
    if let Ok(name) = name.cast::<PyQualName>() {
        return Ok(name.get().0.clone());
    }
    let Ok(text) = name.cast::<PyString>() else {
        return Err(PyTypeError::new_err(format!(
            "a name must be a str or a QN, not {}",
            name.get_type().name()?
        )));
    };
    let text = text.to_str()?;
    from_str(py, text).map(|name| name.0).map_err(|error| match error.is_instance_of::<PySyntaxError>(py) {
        true => PyValueError::new_err(format!("{text:?} is not a qualified name: {}", error.value(py))),
        false => error,
    })
}

/// Returns the qualified name that `qn_str` spells, such as `"a.b['k']"`.
#[pyfunction]
fn from_str(py: Python<'_>, qn_str: &str) -> PyResult<PyQualName> {
    let refusal =
        || PyValueError::new_err(format!("{qn_str:?} is not a qualified name: {}", ParseError::NotAName));
    QualName::of(&parse_expression(py, qn_str)?).map(PyQualName).ok_or_else(refusal)
}

/// Sets `anno.Basic.QN` on each node under `node` that has a qualified name, and returns `node`.
#[pyfunction]
fn resolve<'py>(node: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, (tree, objects)) = (node.py(), read_tree(&node, Reading::NamesOnly)?);
    let (names, field, key) = (Names::of(&tree), Field::default(), Keys::get(py)?.object(py, Key::QualName));
    let name_objects = NameObjects::new(&names, tree.symbols());
    for (id, object) in objects.iter() {
        match name_objects.at(py, &tree, (&names, tree.symbols()), id)? {
            Some(name) => field.entries_to_write(object)?.set_item(key, name)?,
            // The tree may have been edited since the last run, so remove a name that no longer applies.
            None if tree.access(id).is_some() => _ = field.remove(object, key)?,
            None => {}
        }
    }
    Ok(node)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyQualName>()?;
    module.add_function(wrap_pyfunction!(from_str, module)?)?;
    module.add_function(wrap_pyfunction!(resolve, module)?)
}
