//! Wrapper classes that users have described.

use std::sync::Arc;

use livescope_cache::cpython::WeakMap;
use livescope_runtime::method_class;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyType};

use super::stored::class_name;

static DESCRIBERS: WeakMap<Arc<Py<PyAny>>> = WeakMap::new();

/// Declares that instances of `class` and of its subclasses wrap a function.
///
/// `describe(instance)` returns `(function, settings)`. Registering a class again replaces `describe`.
pub fn register_wrapper(class: &Bound<'_, PyType>, describe: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = class.py();
    if !describe.is_callable() {
        let found = class_name(&describe.get_type());
        return Err(PyTypeError::new_err(format!("describe must be callable, not '{found}'")));
    }
    let reserved =
        [py.get_type::<PyAny>(), py.get_type::<PyType>(), py.get_type::<PyFunction>(), method_class(py)];
    if reserved.iter().any(|reserved| class.is(reserved)) {
        return Err(PyTypeError::new_err(format!("'{}' is not a wrapper class", class_name(class))));
    }
    DESCRIBERS.replace(class, Arc::new(describe.clone().unbind()))
}

/// The `describe` that is registered for the class of `object` or a base. The nearest wins.
pub fn describer_of<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    let describe = object.get_type().mro().iter().find_map(|base| DESCRIBERS.get(&base))?;
    Some(describe.bind(object.py()).clone())
}

/// The function and the settings of `object`, if it is a registered wrapper.
pub(super) fn describe<'py>(
    object: &Bound<'py, PyAny>,
) -> PyResult<Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>> {
    let class = object.get_type();
    let Some(describe) = describer_of(object) else {
        return Ok(None);
    };
    describe.call1((object,))?.extract().map(Some).map_err(|_: PyErr| {
        let name = class_name(&class);
        PyTypeError::new_err(format!("the function registered for '{name}' must return (function, settings)"))
    })
}
