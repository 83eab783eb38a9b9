//! Reading attributes, items and namespaces of live objects.
//!
//! [`attribute()`] and [`item()`] never call a user's `__repr__`, `__eq__`, `__hash__` or `__bool__`. Their
//! outer `Err` is one that says nothing of the object, such as `KeyboardInterrupt` or `MemoryError`.

mod attribute;
mod getter;
mod item;
mod layers;
mod location;

use livescope_runtime::catch_user_error;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;

pub use attribute::{attribute, instance_attribute_of_class, name_of};
pub use item::item;
pub use layers::{Attributes, CellMapping, closure_namespace, member_namespace, module_namespace};
pub use livescope_runtime::class::member as class_member;
pub use livescope_runtime::module::is_lazy_import;
#[doc(hidden)]
pub use location::{Location, Observer, has_hook, locate};

use crate::Lookup;

type Answer<'py> = PyResult<Lookup<Bound<'py, PyAny>, PyErr>>;

/// Sorts the result of a real attribute access.
#[inline]
fn answer<'py>(py: Python<'py>, result: PyResult<Option<Bound<'py, PyAny>>>) -> Answer<'py> {
    Ok(match catch_user_error(py, result)? {
        Ok(value) => value.into(),
        Err(error) if error.is_instance_of::<PyAttributeError>(py) => Lookup::Missing,
        Err(error) => Lookup::Raised(error),
    })
}
