//! Live views of mappings, modules, closures and objects.

use std::cell::Cell;

use livescope_runtime::descriptor::is_slot;
use livescope_runtime::{class, intern};
use pyo3::exceptions::{PyAttributeError, PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::attribute;
use crate::{Cells, Evaluate, Layer, Lookup, Members, NameError, Namespace};

type Object<'py> = Bound<'py, PyAny>;

/// Any Python mapping. Keys are tested with `in` first, so a `defaultdict` gains none.
impl<'py> Layer<Object<'py>> for Object<'py> {
    type Value = Self;
    type Error = PyErr;

    fn has(&self, name: &Self) -> PyResult<bool> {
        nested(|| self.contains(name))
    }

    fn look_up(&self, name: &Self) -> Result<Self, NameError<PyErr>> {
        if self.has(name)? { Ok(nested(|| self.get_item(name))?) } else { Err(NameError::Undefined) }
    }
}

/// Limits recursion. A mapping may be another namespace, and CPython does not count calls between native functions.
fn nested<T>(read: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    const MAX_NESTING: usize = 32;
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= MAX_NESTING {
        return Err(PyRecursionError::new_err(format!("namespaces are nested more than {MAX_NESTING} deep")));
    }
    DEPTH.set(depth + 1);
    let result = read();
    DEPTH.set(depth);
    result
}

/// A mapping of names to closure cells.
#[derive(Clone, Debug)]
pub struct CellMapping<'py>(pub Bound<'py, PyAny>);

impl<'py> Layer<Object<'py>> for CellMapping<'py> {
    type Value = Option<Object<'py>>;
    type Error = PyErr;

    fn has(&self, name: &Object<'py>) -> PyResult<bool> {
        self.0.has(name)
    }

    fn look_up(&self, name: &Object<'py>) -> Result<Self::Value, NameError<PyErr>> {
        match self.0.look_up(name)?.getattr(intern!(name.py(), "cell_contents")) {
            Err(error) if error.is_instance_of::<PyValueError>(name.py()) => Ok(None),
            contents => Ok(Some(contents?)),
        }
    }
}

/// The attributes of an object, then the entries of its `__dict__`.
///
/// An attribute that raises `ValueError` is unbound.
#[derive(Clone, Debug)]
pub struct Attributes<'py>(pub Bound<'py, PyAny>);

impl<'py> Layer<Bound<'py, PyString>> for Attributes<'py> {
    type Value = Object<'py>;
    type Error = PyErr;

    /// A property is reported as present without running it, so that `in` followed by `[]` runs it only once.
    fn has(&self, name: &Bound<'py, PyString>) -> PyResult<bool> {
        match attribute(&self.0, name, Evaluate::None)? {
            Lookup::Found(_) => Ok(true),
            Lookup::RunsCode if class::member(&self.0.get_type(), name).is_some_and(|it| !is_slot(&it)) => {
                Ok(true)
            }
            _ => match self.look_up(name) {
                Err(NameError::Failed(error)) => Err(error),
                answer => Ok(!matches!(answer, Err(NameError::Undefined))),
            },
        }
    }

    fn look_up(&self, name: &Bound<'py, PyString>) -> Result<Object<'py>, NameError<PyErr>> {
        let py = name.py();
        match self.0.getattr(name) {
            Err(error) if error.is_instance_of::<PyValueError>(py) => Err(NameError::Unbound),
            Err(error) if error.is_instance_of::<PyAttributeError>(py) => self
                .0
                .getattr_opt(intern!(py, "__dict__"))?
                .ok_or(NameError::Undefined)?
                .look_up(name.as_any()),
            value => Ok(value?),
        }
    }
}

/// The globals of the named module, then the builtins. It imports the module.
pub fn module_namespace<'py>(name: &Bound<'py, PyString>) -> PyResult<Namespace<Bound<'py, PyAny>>> {
    let py = name.py();
    let (globals, builtins) = (py.import(name)?.getattr("__dict__")?, py.import("builtins")?.dict());
    Ok(Namespace::module(name.to_str()?, globals, builtins.into_any()))
}

/// The free variables of a function or method.
pub fn closure_namespace<'py>(function: &Bound<'py, PyAny>) -> PyResult<Namespace<Cells<CellMapping<'py>>>> {
    let (names, closure) =
        (function.getattr("__code__")?.getattr("co_freevars")?, function.getattr("__closure__")?);
    let cells = PyDict::new(function.py());
    if !closure.is_none() {
        for (name, cell) in names.try_iter()?.zip(closure.try_iter()?) {
            cells.set_item(name?, cell?)?;
        }
    }
    Ok(Namespace::closure(
        &text(function, "__module__")?,
        &text(function, "__name__")?,
        CellMapping(cells.into_any()),
    ))
}

/// The members of `object`. `namespace` is what the name `namespace` gives.
pub fn member_namespace<'py>(
    object: &Bound<'py, PyAny>,
    namespace: &Bound<'py, PyAny>,
) -> PyResult<Namespace<Members<Attributes<'py>, Bound<'py, PyAny>>>> {
    let (module, class) = (text(object, "__module__")?, text(&object.getattr("__class__")?, "__name__")?);
    let members = Members {
        object: object.clone(),
        namespace: namespace.clone(),
        attributes: Attributes(object.clone()),
    };
    Ok(Namespace::members(&module, &class, object.as_ptr().addr(), members))
}

fn text(object: &Object<'_>, attribute: &str) -> PyResult<String> {
    Ok(object.getattr(attribute)?.str()?.to_string_lossy().into_owned())
}
