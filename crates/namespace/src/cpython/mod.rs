//! Reading attributes, items and namespaces of live objects.
//!
//! [`attribute()`] and [`item()`] never call a user's `__repr__`, `__eq__`, `__hash__` or `__bool__`. They return
//! `Err` only for errors that are unrelated to the object, such as `KeyboardInterrupt` or `MemoryError`.

mod attribute;
mod getter;
mod item;
mod layers;
mod location;
mod stored;

use livescope_runtime::catch_user_error;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;

pub use attribute::{attribute, instance_attribute_of_class, name_of};
pub use item::item;
pub use layers::{Attributes, CellMapping, closure_namespace, member_namespace, module_namespace};
#[doc(hidden)]
pub use location::{Location, Observer, has_hook, locate};
pub use stored::{identifier, stored, stored_text, text};

use crate::Lookup;

type Answer<'py> = PyResult<Lookup<Bound<'py, PyAny>, PyErr>>;

/// Turns the result of a real attribute access into a [`Lookup`].
#[inline]
fn answer<'py>(py: Python<'py>, result: PyResult<Option<Bound<'py, PyAny>>>) -> Answer<'py> {
    Ok(match catch_user_error(py, result)? {
        Ok(value) => value.into(),
        Err(error) if error.is_instance_of::<PyAttributeError>(py) => Lookup::Missing,
        Err(error) => Lookup::Raised(error),
    })
}
