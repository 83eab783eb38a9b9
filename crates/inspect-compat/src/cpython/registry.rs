//! Wrapper classes that users have described.

use std::sync::Arc;

use livescope_cache::cpython::WeakMap;
use livescope_runtime::{class, method_class};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyTuple, PyType};

/// For each class, its `describe` and whether it is followed.
static REGISTRATIONS: WeakMap<Arc<(Py<PyAny>, bool)>> = WeakMap::new();

/// Declares that instances of `class` and of its subclasses wrap a function.
///
/// `describe(instance)` returns `(function, settings)`, where `function` may also be a tuple of functions
/// or `None`. Registering a class again replaces `describe`. With `is_followed`, a snapshot enters the
/// functions even if they are in an installed package.
pub fn register_wrapper(
    class: &Bound<'_, PyType>,
    describe: &Bound<'_, PyAny>,
    is_followed: bool,
) -> PyResult<()> {
    let py = class.py();
    if !describe.is_callable() {
        let found = class::name(&describe.get_type());
        return Err(PyTypeError::new_err(format!("describe must be callable, not '{found}'")));
    }
    let reserved =
        [py.get_type::<PyAny>(), py.get_type::<PyType>(), py.get_type::<PyFunction>(), method_class(py)];
    if reserved.iter().any(|reserved| class.is(reserved)) {
        return Err(PyTypeError::new_err(format!("'{}' is not a wrapper class", class::name(class))));
    }
    REGISTRATIONS.replace(class, Arc::new((describe.clone().unbind(), is_followed)))
}

/// What was registered for a class.
#[derive(Clone)]
pub struct Registration<'py> {
    /// From an instance to its functions and settings.
    pub describe: Bound<'py, PyAny>,
    /// Whether a snapshot enters the functions even in an installed package.
    pub is_followed: bool,
}

/// What `describe` says of one wrapper.
pub struct Description<'py> {
    /// The wrapped functions. The first is the one that calling the wrapper runs.
    pub functions: Vec<Bound<'py, PyAny>>,
    /// Any value.
    pub settings: Bound<'py, PyAny>,
}

impl<'py> Registration<'py> {
    /// The registration of the class, or else of its nearest registered base.
    pub fn of(class: &Bound<'py, PyType>) -> Option<Self> {
        let found = class::mro(class).iter().find_map(|base| REGISTRATIONS.get(&base))?;
        Some(Self { describe: found.0.bind(class.py()).clone(), is_followed: found.1 })
    }

    /// Runs `describe`.
    pub fn describe(&self, wrapper: &Bound<'py, PyAny>) -> PyResult<Description<'py>> {
        let (function, settings): (Bound<'py, PyAny>, _) =
            self.describe.call1((wrapper,))?.extract().map_err(|_: PyErr| {
                let name = class::name(&wrapper.get_type());
                PyTypeError::new_err(format!(
                    "the function registered for '{name}' must return (function, settings)"
                ))
            })?;
        let functions = match function.cast_exact::<PyTuple>() {
            Ok(functions) => functions.as_slice().to_vec(),
            Err(_) if function.is_none() => Vec::new(),
            Err(_) => vec![function],
        };
        Ok(Description { functions, settings })
    }
}
