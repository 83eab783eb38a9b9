//! `livescope.namespace`. The state is the two ordinary attributes `name` and `dicts`.

use livescope::namespace::cpython::{
    Attributes, CellMapping, closure_namespace, member_namespace, module_namespace,
};
use livescope::namespace::{Cells, Layer, Members, NameError};
use livescope_runtime::{enter, intern};
use pyo3::PyTypeInfo;
use pyo3::exceptions::{PyAttributeError, PyKeyError, PyNameError, PyUnboundLocalError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Namespace>()?;
    module.add_class::<CellNamespace>()?;
    module.add_class::<ClosureNamespace>()?;
    module.add_class::<ClassMemberNamespace>()
}

/// A live view of several mappings. The first that has a name gives its value.
#[pyclass(frozen, subclass, dict, weakref, mapping, module = "livescope.namespace")]
pub struct Namespace;

#[pymethods]
impl Namespace {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(name, *dicts)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self
    }

    #[pyo3(signature = (name, *dicts))]
    fn __init__(slf: &Bound<'_, Self>, name: &Bound<'_, PyAny>, dicts: &Bound<'_, PyTuple>) -> PyResult<()> {
        enter()?;
        slf.setattr("name", name)?;
        slf.setattr("dicts", dicts)
    }

    fn __contains__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyAny>) -> PyResult<bool> {
        layers(slf)?.has(name)
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        layers(slf)?.look_up(name).map_err(|error| raise::<PyNameError>(error, name))
    }

    fn __repr__(slf: &Bound<'_, Self>) -> PyResult<String> {
        Ok(format!("Namespace:{}", slf.getattr("name")?.str()?))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        crate::plain_object::reduce(slf)
    }
}

/// The globals of the module with this name, then the builtins. It pickles as the name alone.
#[pyclass(frozen, subclass, extends = Namespace, module = "livescope.namespace")]
struct CellNamespace;

#[pymethods]
impl CellNamespace {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(name)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Namespace).add_subclass(Self)
    }

    fn __init__(slf: &Bound<'_, Self>, name: &Bound<'_, PyString>) -> PyResult<()> {
        enter()?;
        let namespace = module_namespace(name)?;
        store(slf, &namespace.name, namespace.layers)
    }

    fn __getstate__<'py>(slf: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>,)> {
        Ok((slf.getattr("name")?,))
    }

    fn __setstate__(slf: &Bound<'_, Self>, state: (Bound<'_, PyString>,)) -> PyResult<()> {
        Self::__init__(slf, &state.0)
    }
}

/// The free variables of a function. An empty cell raises `UnboundLocalError`, another name `KeyError`.
#[pyclass(frozen, subclass, mapping, extends = Namespace, module = "livescope.namespace")]
struct ClosureNamespace;

#[pymethods]
impl ClosureNamespace {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(fn)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Namespace).add_subclass(Self)
    }

    fn __init__(slf: &Bound<'_, Self>, r#fn: &Bound<'_, PyAny>) -> PyResult<()> {
        enter()?;
        let namespace = closure_namespace(r#fn)?;
        store(slf, &namespace.name, namespace.layers.into_iter().map(|Cells(cells)| cells.0))
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        Cells(CellMapping(only_layer(slf)?)).look_up(name).map_err(|error| raise::<PyKeyError>(error, name))
    }
}

/// The members of an object. `"self"` gives the object and `"namespace"` this namespace.
#[pyclass(frozen, subclass, mapping, extends = Namespace, module = "livescope.namespace")]
struct ClassMemberNamespace;

#[pymethods]
impl ClassMemberNamespace {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(obj)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Namespace).add_subclass(Self)
    }

    fn __init__<'py>(slf: &Bound<'py, Self>, obj: &Bound<'py, PyAny>) -> PyResult<()> {
        enter()?;
        slf.setattr("__class_member_namespace__", true)?;
        store(slf, &member_namespace(obj, slf)?.name, [obj.clone()])
    }

    fn __contains__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyAny>) -> PyResult<bool> {
        name.cast::<PyString>().map_or(Ok(false), |name| members(slf)?.has(name))
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        let members = members(slf)?;
        let answer = members.look_up(name);
        if matches!(answer, Err(NameError::Undefined)) {
            let logger = slf.py().import("logging")?.call_method1("getLogger", ("livescope.namespace",))?;
            logger.call_method1(
                "info",
                ("%r object has no member %r", members.object.get_type().name()?, name),
            )?;
        }
        answer.map_err(|error| raise::<PyAttributeError>(error, name))
    }
}

fn members<'py>(namespace: &Bound<'py, PyAny>) -> PyResult<Members<Attributes<'py>, Bound<'py, PyAny>>> {
    let object = only_layer(namespace)?;
    Ok(Members { attributes: Attributes(object.clone()), object, namespace: namespace.clone() })
}

fn store<'py>(
    namespace: &Bound<'_, PyAny>,
    name: &str,
    layers: impl IntoIterator<Item = Bound<'py, PyAny>>,
) -> PyResult<()> {
    namespace.setattr("name", name)?;
    namespace.setattr("dicts", PyTuple::new(namespace.py(), layers.into_iter().collect::<Vec<_>>())?)
}

fn layers<'py>(namespace: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    enter()?;
    namespace.getattr(intern!(namespace.py(), "dicts"))?.extract()
}

fn only_layer<'py>(namespace: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    enter()?;
    namespace.getattr(intern!(namespace.py(), "dicts"))?.get_item(0)
}

fn raise<Undefined: PyTypeInfo>(error: NameError<PyErr>, name: &Bound<'_, PyAny>) -> PyErr {
    let arguments = (name.clone().unbind(),);
    match error {
        NameError::Failed(error) => error,
        NameError::Unbound => PyUnboundLocalError::new_err(arguments),
        _ => PyErr::new::<Undefined, _>(arguments),
    }
}
