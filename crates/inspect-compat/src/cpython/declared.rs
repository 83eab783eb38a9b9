//! Recognising declared decorators, ours and TensorFlow's, without running user code.

use livescope_runtime::{class, intern};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::stored::own_attribute;

/// A decorator object, and what it decorates.
pub(super) struct Declared<'py> {
    pub decorator: Bound<'py, PyAny>,
    pub target: Bound<'py, PyAny>,
}

/// Whether `object` is itself a decorator. TensorFlow's class is recognised by its attributes, to avoid importing
/// it.
pub(super) fn is_decorator(object: &Bound<'_, PyAny>) -> bool {
    let (py, class) = (object.py(), object.get_type());
    class::member(&class, intern!(py, "decorated_target")).is_some()
        && class::member(&class, intern!(py, "decorator_argspec")).is_some()
}

/// The decorator that `object` is, or that it carries as `_tf_decorator`.
pub(super) fn declared<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Declared<'py>>> {
    let py = object.py();
    let decorator = if is_decorator(object) {
        Some(object.clone())
    } else {
        own_attribute(object, intern!(py, "_tf_decorator"))?
    };
    let Some(decorator) = decorator else { return Ok(None) };
    Ok(stored_target(&decorator)?.map(|target| Declared { decorator, target }))
}

/// What a decorator object decorates.
pub(super) fn stored_target<'py>(decorator: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = decorator.py();
    field(decorator, intern!(py, "_decorated_target"), intern!(py, "decorated_target"))
}

/// The argument spec that a decorator declares.
pub(super) fn declared_argspec<'py>(decorator: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = decorator.py();
    let spec = field(decorator, intern!(py, "_decorator_argspec"), intern!(py, "decorator_argspec"))?;
    Ok(spec.filter(|spec| !spec.is_none()))
}

/// The public names are properties over private attributes, or else plain attributes.
fn field<'py>(
    decorator: &Bound<'py, PyAny>,
    private: &Bound<'py, PyString>,
    public: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    own_attribute(decorator, private)?
        .map_or_else(|| own_attribute(decorator, public), |found| Ok(Some(found)))
}
