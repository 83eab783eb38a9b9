//! Taking one layer off a callable.

use livescope_runtime::descriptor::{class_method_class, is_slot_wrapper, static_method_class};
use livescope_runtime::object::derives_from;
use livescope_runtime::{class, function, intern, method_parts};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyType};

use super::builtin::{function_inside, partial_class, partial_parts};
use super::declared::{Declared, declared, is_decorator};
use super::registry::{Description, Registration};
use super::stored::own_attribute;

/// The outermost layer of a callable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer<'py> {
    /// What lies under the layer.
    pub inner: Bound<'py, PyAny>,
    /// What the layer is, and what it adds.
    pub kind: LayerKind<'py>,
}

/// The ways in which one callable can wrap another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum LayerKind<'py> {
    /// A bound method.
    Method {
        /// Its `__self__`.
        receiver: Bound<'py, PyAny>,
    },
    /// A `staticmethod` object.
    StaticMethod,
    /// A `classmethod` object, which has no receiver yet.
    ClassMethod,
    /// A `functools.partial`.
    Partial {
        /// Its positional arguments, placeholders included.
        args: Bound<'py, PyTuple>,
        /// A copy of its keywords.
        keywords: Bound<'py, PyDict>,
    },
    /// A declared decorator.
    Decorator {
        /// The callable itself, or its `_tf_decorator`.
        decorator: Bound<'py, PyAny>,
    },
    /// An instance of a class given to [`register_wrapper`](super::register_wrapper).
    Registered {
        /// The settings that `describe` returned.
        settings: Bound<'py, PyAny>,
    },
    /// A function or another object with `__wrapped__`.
    Wrapped,
    /// An instance whose class defines `__call__`.
    Instance {
        /// What `__call__` receives first: the instance, its class for a class method, or nothing.
        receiver: Option<Bound<'py, PyAny>>,
    },
}

impl LayerKind<'_> {
    /// Whether a call runs the layer's own code, which need not pass the arguments on.
    pub fn is_wrapper(&self) -> bool {
        matches!(self, Self::Decorator { .. } | Self::Registered { .. } | Self::Wrapped)
    }
}

/// The outermost layer of `callable`; `None` for a bare function, a class, a builtin or a non-callable.
///
/// No user code runs, other than a registered `describe`. Layers may form a cycle.
pub fn peel<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Option<Layer<'py>>> {
    if let Ok(function) = callable.cast::<PyFunction>() {
        return if function::attributes(function).is_some() { peel_wrapper(callable) } else { Ok(None) };
    }
    if let Some(registration) = Registration::of(&callable.get_type()) {
        let Description { functions, settings } = registration.describe(callable)?;
        let kind = LayerKind::Registered { settings };
        return Ok(functions.into_iter().next().map(|inner| Layer { inner, kind }));
    }
    if let Some(layer) = peel_builtin(callable)? {
        return Ok(Some(layer));
    }
    peel_wrapper(callable)?.map_or_else(|| peel_instance(callable), |layer| Ok(Some(layer)))
}

/// The next step of a real call, which skips no wrapper's code.
pub(super) fn peel_call<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Option<Layer<'py>>> {
    if callable.is_instance_of::<PyFunction>() {
        return Ok(None);
    }
    if let Some(layer) = peel_builtin(callable)? {
        return Ok(Some(layer));
    }
    match peel_instance(callable)? {
        // Our own decorator class has no code to analyse: it only forwards.
        None if is_decorator(callable) => peel_wrapper(callable),
        layer => Ok(layer),
    }
}

fn peel_builtin<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Option<Layer<'py>>> {
    let py = callable.py();
    if let Some((inner, receiver)) = method_parts(callable)? {
        return Ok(Some(Layer { inner, kind: LayerKind::Method { receiver } }));
    }
    if let Some(inner) = function_inside(callable, &static_method_class(py))? {
        return Ok(Some(Layer { inner, kind: LayerKind::StaticMethod }));
    }
    if let Some(inner) = function_inside(callable, &class_method_class(py))? {
        return Ok(Some(Layer { inner, kind: LayerKind::ClassMethod }));
    }
    // A subclass with a `__call__` of its own may do anything with what it holds.
    if derives_from(callable, partial_class(py)?) && own_call(callable).is_none() {
        let (inner, args, keywords) = partial_parts(callable)?;
        return Ok(Some(Layer { inner, kind: LayerKind::Partial { args, keywords } }));
    }
    Ok(None)
}

fn peel_wrapper<'py>(callable: &Bound<'py, PyAny>) -> PyResult<Option<Layer<'py>>> {
    let wrapped = own_attribute(callable, intern!(callable.py(), "__wrapped__"))?;
    if let Some(Declared { decorator, target }) = declared(callable)? {
        // `functools.wraps` copies `_tf_decorator` to the outer wrapper. Following that copy would skip a layer.
        let owner = wrapped.as_ref().map(declared).transpose()?.flatten();
        if !owner.is_some_and(|owner| owner.decorator.is(&decorator)) {
            return Ok(Some(Layer { inner: target, kind: LayerKind::Decorator { decorator } }));
        }
    }
    Ok(wrapped.map(|inner| Layer { inner, kind: LayerKind::Wrapped }))
}

/// The `__call__` of the object's class, unless that is native code.
fn own_call<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    class::member(&object.get_type(), intern!(object.py(), "__call__")).filter(|call| !is_slot_wrapper(call))
}

fn peel_instance<'py>(instance: &Bound<'py, PyAny>) -> PyResult<Option<Layer<'py>>> {
    let py = instance.py();
    let Some(call) = own_call(instance).filter(|_| !instance.is_instance_of::<PyType>()) else {
        return Ok(None);
    };
    let layer = |inner, receiver| Ok(Some(Layer { inner, kind: LayerKind::Instance { receiver } }));
    if call.is_instance_of::<PyFunction>() {
        return layer(call, Some(instance.clone()));
    }
    if class::member(&call.get_type(), intern!(py, "__get__")).is_none() {
        return layer(call, None);
    }
    match peel_builtin(&call)? {
        Some(Layer { inner, kind: LayerKind::ClassMethod }) => {
            layer(inner, Some(instance.get_type().into_any()))
        }
        // A partial binds like a function from 3.14 on.
        Some(Layer { kind: LayerKind::Partial { .. }, .. }) => {
            layer(call, cfg!(Py_3_14).then(|| instance.clone()))
        }
        Some(_) => layer(call, None),
        // Assume that a wrapper binds like the callable that it wraps. Only running `__get__` could confirm it.
        None => match peel_wrapper(&call)?.map(|wrapper| wrapper.inner) {
            Some(inner) if inner.is_instance_of::<PyFunction>() => layer(call, Some(instance.clone())),
            _ => Ok(None),
        },
    }
}
