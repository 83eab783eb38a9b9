//! Expanding a module, a class or a property into its functions.

use std::collections::HashSet;

use livescope::inspect::cpython::Callee;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyMappingProxy, PyString, PyType};

use crate::failure::Failure;
use crate::text::lossy;

/// One callable, and the name that leads to it from the module.
pub struct Member<'py> {
    pub name: String,
    pub callable: Bound<'py, PyAny>,
}

impl Member<'_> {
    /// An error that was raised about this member.
    pub fn failure(&self, error: PyErr) -> Failure {
        Failure::during(self.callable.py(), &self.name, error)
    }
}

/// The value itself, or the functions inside it if it is one of the standard library's descriptors.
pub fn of_value<'py>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Vec<Member<'py>>> {
    let py = value.py();
    let is_a = |module, class| value.get_type().is_subclass(&py.import(module)?.getattr(class)?);
    let parts: &[_] = if is_a("builtins", "property")? {
        &[("fget", ""), ("fset", ".fset"), ("fdel", ".fdel")]
    } else if is_a("functools", "cached_property")? {
        &[("func", "")]
    } else if is_a("functools", "singledispatchmethod")? {
        &[("dispatcher", "")]
    } else {
        return Ok(vec![Member { name: name.into(), callable: value.clone() }]);
    };
    let mut members = Vec::new();
    for (field, suffix) in parts {
        let callable = value.getattr(*field)?;
        if !callable.is_none() {
            members.push(Member { name: format!("{name}{suffix}"), callable });
        }
    }
    Ok(members)
}

/// What was written in a module or class, nested classes included, each function once.
pub fn of_group<'py>(name: &str, group: &Bound<'py, PyAny>) -> Result<Vec<Member<'py>>, Failure> {
    let home = match group.cast::<PyType>() {
        Ok(class) => Home::Class {
            prefix: format!("{}.", class.qualname()?),
            globals: super::loaded(group.py(), &class.module()?.to_string())?
                .map(|module| module.getattr("__dict__"))
                .transpose()?,
        },
        Err(_) => Home::Module { globals: group.getattr("__dict__")? },
    };
    let mut search = Search { home, seen: HashSet::from([group.as_ptr()]), found: Vec::new() };
    search.enter(name, group)?;
    Ok(search.found)
}

/// The classes that were written in a module.
pub fn classes_of<'py>(module: &Bound<'py, PyModule>) -> PyResult<Vec<Member<'py>>> {
    let home = module.name()?;
    let class = |(name, value): (Bound<'py, PyAny>, Bound<'py, PyAny>)| {
        value.cast::<PyType>().ok()?.module().ok().filter(|module| lossy(module) == lossy(&home))?;
        Some(Member { name: lossy(name.cast().ok()?), callable: value })
    };
    Ok(module.dict().copy()?.into_iter().filter_map(class).collect())
}

/// The module or class in which a function must be defined to be included.
enum Home<'py> {
    Module { globals: Bound<'py, PyAny> },
    Class { prefix: String, globals: Option<Bound<'py, PyAny>> },
}

impl Home<'_> {
    fn holds(&self, function: &Bound<'_, PyFunction>) -> PyResult<bool> {
        let code = function.getattr("__code__")?;
        // Dataclasses write methods for their users, and so does the compiler from 3.14 on.
        if code.getattr("co_filename")?.eq("<string>")? || code.getattr("co_name")?.eq("__annotate__")? {
            return Ok(false);
        }
        let own = function.getattr("__globals__")?;
        Ok(match self {
            Self::Module { globals } => own.is(globals),
            Self::Class { prefix, globals } => {
                globals.as_ref().is_some_and(|globals| own.is(globals))
                    || code.getattr("co_qualname")?.to_string().starts_with(prefix)
            }
        })
    }
}

struct Search<'py> {
    home: Home<'py>,
    seen: HashSet<*mut pyo3::ffi::PyObject>,
    found: Vec<Member<'py>>,
}

impl<'py> Search<'py> {
    fn enter(&mut self, path: &str, group: &Bound<'py, PyAny>) -> Result<(), Failure> {
        let py = group.py();
        let outer = group.cast::<PyType>().ok();
        let entries = py.get_type::<PyDict>().call1((group.getattr("__dict__")?,))?;
        for (key, mut value) in entries.cast_into::<PyDict>().map_err(PyErr::from)? {
            let Ok(key) = key.cast::<PyString>().map(lossy) else { continue };
            let name = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            if let Ok(class) = value.cast::<PyType>() {
                let is_written_here = match outer {
                    Some(outer) => lossy(&class.qualname()?).starts_with(&format!("{}.", outer.qualname()?)),
                    None => true,
                };
                if is_written_here && self.seen.insert(class.as_ptr()) {
                    self.enter(&name, class)?;
                }
                continue;
            }
            if outer.is_some() && value.get_type().is(py.import("builtins")?.getattr("classmethod")?) {
                value = value.call_method1("__get__", (py.None(), group))?;
            }
            for member in of_value(&name, &value)? {
                self.consider(member, &key).map_err(|error| Failure::during(py, &name, error))?;
            }
        }
        Ok(())
    }

    fn consider(&mut self, member: Member<'py>, key: &str) -> PyResult<()> {
        let py = member.callable.py();
        let function = match Callee::of(&member.callable, true) {
            Ok(callee) => callee.function,
            Err(error) if error.is_instance_of::<PyTypeError>(py) => return Ok(()),
            Err(error) => return Err(error),
        };
        let (name, overloads) = (member.name.clone(), overloads(&member)?);
        self.keep(member, &function)?;
        for overload in overloads {
            if let Ok(callee) = Callee::of(&overload.callable, true) {
                self.keep(overload, &callee.function)?;
            }
        }
        if let Some(inner) = decorated_without_wraps(&function, key)? {
            self.keep(Member { name, callable: inner.clone().into_any() }, &inner)?;
        }
        Ok(())
    }

    fn keep(&mut self, member: Member<'py>, function: &Bound<'py, PyFunction>) -> PyResult<()> {
        if self.home.holds(function)? && self.seen.insert(function.as_ptr()) {
            self.found.push(member);
        }
        Ok(())
    }
}

/// The implementations registered with a `functools.singledispatch`. They are often all named `_`, so the module
/// holds only the last.
fn overloads<'py>(member: &Member<'py>) -> PyResult<Vec<Member<'py>>> {
    let Ok(function) = member.callable.cast::<PyFunction>() else { return Ok(Vec::new()) };
    let registry = function.getattr_opt("registry")?.map(Bound::cast_into::<PyMappingProxy>);
    let Some(Ok(registry)) = registry else { return Ok(Vec::new()) };
    let mut overloads = Vec::new();
    for entry in registry.try_iter()? {
        let (class, callable) = entry?;
        if let Ok(class) = class.cast::<PyType>() {
            overloads.push(Member { name: format!("{}[{}]", member.name, class.name()?), callable });
        }
    }
    Ok(overloads)
}

/// The function called `name` that `wrapper` holds in its closure, directly or through other closures.
fn decorated_without_wraps<'py>(
    wrapper: &Bound<'py, PyFunction>,
    name: &str,
) -> PyResult<Option<Bound<'py, PyFunction>>> {
    let mut pending = vec![wrapper.clone()];
    let mut seen = HashSet::from([wrapper.as_ptr()]);
    while let Some(function) = pending.pop() {
        if function.getattr("__code__")?.getattr("co_name")?.eq(name)? {
            return Ok(Some(function));
        }
        let cells: Option<Vec<Bound<PyAny>>> = function.getattr("__closure__")?.extract()?;
        let values = cells.into_iter().flatten().filter_map(|cell| cell.getattr("cell_contents").ok());
        let functions = values.filter_map(|value| value.cast_into::<PyFunction>().ok());
        pending.extend(functions.filter(|function| seen.insert(function.as_ptr())));
    }
    Ok(None)
}
