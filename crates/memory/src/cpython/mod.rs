//! Cached calls of Python functions.
//!
//! A [`Function`] makes a [`Call`] for each set of arguments. The caller asks the call for a hit; failing that, it
//! runs the function between `begin` and `finish`, and then asks the call to store the result. Results are written
//! and read by the caller, in its own format.

mod arguments;
mod binding;
mod call;
mod definitions;
mod function;
mod generators;
mod helpers;
mod keys;
mod lookup;
mod pickling;
mod recording;

pub use call::Call;
pub use definitions::names_in_use;
pub use function::{Function, Settings};
pub use keys::{Held, key_of};

type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;

/// Whether the object is an instance of a class of a module. One that is not loaded has no instances.
fn is_instance(object: &Object<'_>, module: &str, class: &str) -> bool {
    loaded_class(object.py(), module, class)
        .is_some_and(|class| livescope_runtime::object::derives_from(object, &class))
}

fn loaded_class<'py>(
    py: pyo3::Python<'py>,
    module: &str,
    class: &str,
) -> Option<pyo3::Bound<'py, pyo3::types::PyType>> {
    use pyo3::types::PyString;
    livescope_runtime::module::loaded_class(&PyString::new(py, module), &PyString::new(py, class))
}
