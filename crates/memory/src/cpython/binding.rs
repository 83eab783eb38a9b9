//! From a call's arguments to what its key is taken of.

use livescope_inspect_compat::cpython::{Callee, bind};
use livescope_runtime::{function, intern, method_parts};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyFunction, PyInt, PyList, PyString, PyTuple};

use super::{Object, is_instance};

/// Tuples and lists that are nested deeper are not looked into.
const MAX_DEPTH: usize = 4;

/// A call's arguments by name, without those that are ignored.
pub(super) struct Binding<'py> {
    /// The Python function that is called. Any other callable is one of the `objects`.
    pub function: Option<Bound<'py, PyFunction>>,
    /// Whether a snapshot of that function takes the names as its `args`.
    pub names_parameters: bool,
    /// Numbers, strings and tuples of them. They share nothing with the function's values, so they can have
    /// a key of their own, and the function's key can be reused.
    pub scalars: Vec<(String, Object<'py>)>,
    pub objects: Bound<'py, PyDict>,
}

/// The function behind a callable that is one, or is a bound method of one.
pub(super) fn python_function<'py>(callable: &Object<'py>) -> Option<Bound<'py, PyFunction>> {
    method_parts(callable).ok()?.map_or_else(|| callable.clone(), |(function, _)| function).cast_into().ok()
}

impl<'py> Binding<'py> {
    pub fn of(
        callable: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
        ignored: &[String],
    ) -> PyResult<Self> {
        let py = callable.py();
        let Some(function) = python_function(callable) else {
            let objects = PyDict::new(py);
            objects.set_item("call", (callable, args, kwargs))?;
            return Ok(Self { function: None, names_parameters: false, scalars: Vec::new(), objects });
        };
        let is_wrapper = function::attribute(&function, intern!(py, "__wrapped__"))?.is_some();
        let bound = if is_wrapper {
            // As in joblib, a decorated function has the parameters of the function inside.
            let receiver = method_parts(callable)?.map(|(_, receiver)| receiver);
            let args = PyTuple::new(py, receiver.into_iter().chain(args).collect::<Vec<_>>())?;
            let call = signature(&function)?.call_method("bind", args, Some(kwargs))?;
            call.call_method0("apply_defaults")?;
            call.getattr("arguments")?.cast_into()?
        } else {
            bind(callable, args.as_slice(), Some(kwargs))?
        };
        let code = function::code(&function)?;
        let keywords = code.parameters().varkw.map(|name| name.0.clone()).filter(|_| !is_wrapper);
        let names_parameters = !is_wrapper || has_parameters(&function, &bound);
        let (mut scalars, objects) = (Vec::new(), PyDict::new(py));
        for (name, value) in bound {
            let text = name.to_string();
            if ignored.contains(&text)
                || keywords.as_ref().is_some_and(|it| it.is(&name)) && value.is_empty()?
            {
                continue;
            }
            match is_plain(&value, MAX_DEPTH) {
                true => scalars.push((text, value)),
                false => objects.set_item(name, value)?,
            }
        }
        scalars.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self { function: Some(function), names_parameters, scalars, objects })
    }

    /// Moves the strings, and the tuples that may hold some, from `scalars` to `objects`.
    pub fn treat_strings_as_objects(&mut self) -> PyResult<()> {
        let may_be_text = |value: &Object<'_>| {
            value.is_instance_of::<PyString>() || value.cast::<PyTuple>().is_ok_and(|items| !items.is_empty())
        };
        for (name, value) in self.scalars.extract_if(.., |(_, value)| may_be_text(value)) {
            self.objects.set_item(name, value)?;
        }
        Ok(())
    }
}

/// Whether the function under the decorators has all these parameters. A decorator may advertise others.
fn has_parameters(function: &Object<'_>, arguments: &Bound<'_, PyDict>) -> bool {
    let code = Callee::of(function, true).and_then(|callee| function::code(&callee.function));
    code.is_ok_and(|code| {
        arguments.keys().iter().all(|name| code.parameters().find(&name.to_string()).is_some())
    })
}

fn signature<'py>(function: &Object<'py>) -> PyResult<Object<'py>> {
    function.py().import("inspect")?.call_method1("signature", (function,))
}

/// The parameters that joblib's `ignore` means. It writes `*` and `**` for the starred ones.
pub(super) fn ignored_parameters(callable: &Object<'_>, ignore: &Object<'_>) -> PyResult<Vec<String>> {
    if ignore.is_instance_of::<PyString>() {
        return Err(PyValueError::new_err(format!("ignore must be a list of parameters, not {ignore:?}")));
    }
    let mut names = Vec::new();
    let Some(function) = python_function(callable) else { return Ok(names) };
    for given in ignore.try_iter()? {
        let given: String = given?.extract()?;
        let mut found = None;
        for parameter in signature(&function)?.getattr("parameters")?.call_method0("values")?.try_iter()? {
            let parameter = parameter?;
            let name: String = parameter.getattr("name")?.extract()?;
            let kind: String = parameter.getattr("kind")?.getattr("name")?.extract()?;
            if name == given || matches!((&*given, &*kind), ("*", "VAR_POSITIONAL") | ("**", "VAR_KEYWORD")) {
                found = Some(name);
            }
        }
        let function = function.getattr("__qualname__")?;
        let missing = || {
            PyValueError::new_err(format!("Ignore list: argument '{given}' is not defined for {function}"))
        };
        names.push(found.ok_or_else(missing)?);
    }
    Ok(names)
}

pub(super) fn is_scalar(value: &Object<'_>) -> bool {
    value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyBytes>()
}

fn is_plain(value: &Object<'_>, depth: usize) -> bool {
    match value.cast_exact::<PyTuple>() {
        Ok(items) => depth > 0 && items.iter().all(|item| is_plain(&item, depth - 1)),
        Err(_) => is_scalar(value),
    }
}

/// The arguments with plain arrays in place of memory maps, which under `mmap_mode` stand for them.
pub(super) fn without_memory_maps<'py>(objects: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    /// `None` if there is no memory map in the value.
    fn replaced<'py>(value: &Object<'py>, depth: usize) -> PyResult<Option<Object<'py>>> {
        let py = value.py();
        let is_dict = value.is_exact_instance_of::<PyDict>();
        if !(is_dict || value.is_exact_instance_of::<PyTuple>() || value.is_exact_instance_of::<PyList>()) {
            let is_map = !is_scalar(value) && is_instance(value, "numpy", "memmap");
            return is_map.then(|| py.import("numpy")?.call_method1("asarray", (value,))).transpose();
        }
        let (mut items, mut is_changed) = (Vec::new(), false);
        for item in if is_dict { value.call_method0("items")? } else { value.clone() }.try_iter()? {
            let item = item?;
            let new = if depth > 0 { replaced(&item, depth - 1)? } else { None };
            is_changed |= new.is_some();
            items.push(new.unwrap_or(item));
        }
        is_changed.then(|| value.get_type().call1((items,))).transpose()
    }
    Ok(replaced(objects, 2 * MAX_DEPTH)?.map_or_else(|| Ok(objects.clone()), Bound::cast_into)?)
}
