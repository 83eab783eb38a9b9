//! The fields of an `inspect.FullArgSpec`, read from a function or from a declaration.

use livescope_runtime::code::{Code, Parameters};
use livescope_runtime::{ArgName, Once, class, function, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyList, PyTuple, PyType};

use crate::{ArgSpec, Signature};

/// The fields are Python objects, because a declared spec is returned unchanged.
pub(super) struct Spec<'py> {
    pub args: Bound<'py, PyAny>,
    pub varargs: Bound<'py, PyAny>,
    pub varkw: Bound<'py, PyAny>,
    pub defaults: Bound<'py, PyAny>,
    pub kwonlyargs: Bound<'py, PyAny>,
    pub kwonlydefaults: Bound<'py, PyAny>,
    pub annotations: Bound<'py, PyAny>,
}

/// The parameters of a code object, in the form that binding takes.
#[inline]
pub(super) fn signature_of<'a, 'py>(code: &'a Code<'py>) -> Signature<'a, ArgName<'py>> {
    let Parameters { positional, positional_only, keyword_only, varargs, varkw, .. } = code.parameters();
    Signature { positional, positional_only, keyword_only, varargs, varkw }
}

pub(super) fn full_argspec_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: Once<Py<PyType>> = Once::new();
    CLASS.import(py, "inspect", "FullArgSpec")
}

impl<'py> Spec<'py> {
    /// From a `FullArgSpec`, or anything with the fields of an `ArgSpec`.
    pub fn declared(spec: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = spec.py();
        if spec.is_instance(full_argspec_class(py)?)? {
            let (args, varargs, varkw, defaults, kwonlyargs, kwonlydefaults, annotations) = spec.extract()?;
            return Ok(Self { args, varargs, varkw, defaults, kwonlyargs, kwonlydefaults, annotations });
        }
        let field = |name| {
            spec.getattr_opt(name)?.ok_or_else(|| {
                let found = class::name(&spec.get_type());
                PyTypeError::new_err(format!(
                    "decorator_argspec must be a FullArgSpec or an ArgSpec, not '{found}'"
                ))
            })
        };
        Ok(Self {
            args: field("args")?,
            varargs: field("varargs")?,
            varkw: field("keywords")?,
            defaults: field("defaults")?,
            kwonlyargs: PyList::empty(py).into_any(),
            kwonlydefaults: py.None().into_bound(py),
            annotations: PyDict::new(py).into_any(),
        })
    }

    /// From a function's code and defaults, with those of `annotations` that belong to it.
    #[inline]
    pub fn of_function(
        function: &Bound<'py, PyFunction>,
        annotations: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let py = function.py();
        let or_none = |value: Option<Bound<'py, PyAny>>| value.unwrap_or_else(|| py.None().into_bound(py));
        let list =
            |names: &[ArgName<'py>]| PyList::new(py, names.iter().map(|name| &name.0)).map(Bound::into_any);
        let code = function::code(function)?;
        let signature = code.parameters();

        let defaults = function::defaults(function).map(|all| {
            match all.len().saturating_sub(signature.positional.len()) {
                0 => all,
                surplus => all.get_slice(surplus, all.len()),
            }
        });
        let keyword_defaults = function::keyword_defaults(function)
            .map(|all| select(&all, signature.keyword_only.iter().map(|name| &name.0)))
            .transpose()?;
        let annotations = match annotations {
            Some(all) => {
                let names = signature.positional.iter().chain(signature.varargs);
                let names = names.chain(signature.keyword_only).chain(signature.varkw).map(|name| &name.0);
                select(&all, std::iter::once(intern!(py, "return").as_any()).chain(names))?
            }
            None => PyDict::new(py),
        };
        Ok(Self {
            args: list(signature.positional)?,
            varargs: or_none(signature.varargs.map(|name| name.0.clone())),
            varkw: or_none(signature.varkw.map(|name| name.0.clone())),
            defaults: or_none(defaults.filter(|it| !it.is_empty()).map(Bound::into_any)),
            kwonlyargs: list(signature.keyword_only)?,
            kwonlydefaults: or_none(keyword_defaults.filter(|it| !it.is_empty()).map(Bound::into_any)),
            annotations: annotations.into_any(),
        })
    }

    /// The `inspect.FullArgSpec`, made as `tuple.__new__` would, since its own `__new__` is Python code.
    #[inline]
    pub fn into_full_argspec(self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.args.py();
        let Self { args, varargs, varkw, defaults, kwonlyargs, kwonlydefaults, annotations } = self;
        let fields =
            ((args, varargs, varkw, defaults, kwonlyargs, kwonlydefaults, annotations),).into_pyobject(py)?;
        let class = full_argspec_class(py)?;
        if !class.is_subclass_of::<PyTuple>()? {
            return Err(PyTypeError::new_err("inspect.FullArgSpec is not a named tuple"));
        }
        class::new_instance(class, &fields)
    }

    pub fn positional(&self) -> PyResult<ArgSpec<ArgName<'py>, Bound<'py, PyAny>>> {
        let optional = |name: &Bound<'py, PyAny>| (!name.is_none()).then(|| ArgName(name.clone()));
        Ok(ArgSpec {
            args: elements(&self.args, ArgName)?,
            varargs: optional(&self.varargs),
            keywords: optional(&self.varkw),
            defaults: elements(&self.defaults, |value| value)?,
        })
    }

    pub fn keyword_only(&self) -> PyResult<Vec<ArgName<'py>>> {
        elements(&self.kwonlyargs, ArgName)
    }

    /// A copy, empty if there are none.
    pub fn keyword_defaults(&self) -> PyResult<Bound<'py, PyDict>> {
        let copy = PyDict::new(self.args.py());
        if !self.kwonlydefaults.is_none() {
            copy.update(self.kwonlydefaults.cast()?)?;
        }
        Ok(copy)
    }
}

fn select<'a, 'py: 'a>(
    all: &Bound<'py, PyDict>,
    names: impl Iterator<Item = &'a Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let selected = PyDict::new(all.py());
    for name in names {
        if let Some(value) = all.get_item(name)? {
            selected.set_item(name, value)?;
        }
    }
    Ok(selected)
}

fn elements<'py, T>(field: &Bound<'py, PyAny>, wrap: impl Fn(Bound<'py, PyAny>) -> T) -> PyResult<Vec<T>> {
    if field.is_none() {
        Ok(Vec::new())
    } else {
        field.try_iter()?.map(|element| element.map(&wrap)).collect()
    }
}
