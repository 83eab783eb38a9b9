//! Reading attributes, items and namespaces of live objects.
//!
//! [`attribute()`] and [`item()`] never call a user's `__repr__`, `__eq__`, `__hash__` or `__bool__`. Their
//! outer `Err` is a `BaseException` that is no `Exception`, such as `KeyboardInterrupt`.

mod attribute;
mod class;
mod descriptor;
mod dict_keys;
mod item;
mod layers;

use pyo3::exceptions::{PyAttributeError, PyException};
use pyo3::prelude::*;

pub use attribute::{attribute, instance_attribute_of_class, is_lazy_import, name_of};
pub use class::class_member;
pub use item::item;
pub use layers::{Attributes, CellMapping, closure_namespace, member_namespace, module_namespace};

use crate::Lookup;

type Answer<'py> = PyResult<Lookup<Bound<'py, PyAny>, PyErr>>;

/// Sorts the result of a real attribute access.
#[inline]
fn answer<'py>(py: Python<'py>, result: PyResult<Bound<'py, PyAny>>) -> Answer<'py> {
    match result {
        Ok(value) => Ok(Lookup::Found(value)),
        Err(error) if error.is_instance_of::<PyAttributeError>(py) => Ok(Lookup::Missing),
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(Lookup::Raised(error)),
        Err(error) => Err(error),
    }
}
