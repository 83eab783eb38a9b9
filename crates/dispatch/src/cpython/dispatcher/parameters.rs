//! The parameters of a dispatcher's function, in a form that binds quickly.

use std::borrow::Cow;

use livescope_inspect_compat::Signature;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};

use crate::cpython::Object;

pub(super) struct Parameter {
    pub name: String,
    pub is_static: bool,
    pub default: Option<Py<PyAny>>,
}

#[derive(Default)]
pub(super) struct Parameters {
    /// The function's name, for messages.
    pub owner: String,
    /// The positional parameters, then the keyword-only ones.
    pub named: Vec<Parameter>,
    pub positional_count: usize,
    /// The number of parameters, if all are positional.
    pub plain_count: Option<usize>,
    pub has_static: bool,
    pub varargs: Option<Parameter>,
    pub varkw: Option<Parameter>,
    /// The names of `named`, `varargs` and `varkw`, of the type that a keyword's name can be borrowed as.
    names: Vec<Cow<'static, str>>,
    positional_only_count: usize,
}

impl Parameters {
    pub fn of(function: &Object<'_>, static_names: &[String]) -> PyResult<Self> {
        let py = function.py();
        // A decorator's `wrapper(*args, **kwargs)`, or one written in C, takes what the function inside takes.
        let mut parameters = match Self::read(function, false, static_names) {
            Ok(own) if !own.named.is_empty() => own,
            Err(error) if !error.is_instance_of::<PyValueError>(py) => return Err(error),
            _ => Self::read(function, true, static_names)?,
        };
        let all = parameters.named.iter().chain(&parameters.varargs).chain(&parameters.varkw);
        parameters.names = all.map(|parameter| parameter.name.clone().into()).collect();
        let count = parameters.names.len();
        parameters.plain_count = (count == parameters.positional_count).then_some(count);
        parameters.has_static = !static_names.is_empty();
        parameters.owner = match function.getattr_opt("__qualname__")? {
            Some(name) => name.str()?.to_string_lossy().into_owned(),
            None => function.get_type().qualname()?.to_string_lossy().into_owned(),
        };
        match static_names.iter().find(|name| !parameters.names.iter().any(|known| known == *name)) {
            Some(unknown) => Err(PyTypeError::new_err(format!(
                "static names '{unknown}', which is not a parameter of {}({})",
                parameters.owner,
                parameters.names.join(", ")
            ))),
            None => Ok(parameters),
        }
    }

    fn read(function: &Object<'_>, follow_wrapped: bool, static_names: &[String]) -> PyResult<Self> {
        let py = function.py();
        let (inspect, options) = (py.import("inspect")?, PyDict::new(py));
        options.set_item("follow_wrapped", follow_wrapped)?;
        if cfg!(Py_3_14) {
            // Annotations may name what is not defined yet.
            options.set_item(
                "annotation_format",
                py.import("annotationlib")?.getattr("Format")?.getattr("STRING")?,
            )?;
        }
        let signature = inspect.call_method("signature", (function,), Some(&options))?;
        let (mut parameters, empty) = (Self::default(), signature.getattr("empty")?);
        for given in signature.getattr("parameters")?.call_method0("values")?.try_iter()? {
            let given = given?;
            let name: String = given.getattr("name")?.extract()?;
            let default = Some(given.getattr("default")?).filter(|it| !it.is(&empty)).map(Bound::unbind);
            let parameter = Parameter { is_static: static_names.contains(&name), name, default };
            match &*given.getattr("kind")?.getattr("name")?.extract::<String>()? {
                "VAR_POSITIONAL" => parameters.varargs = Some(parameter),
                "VAR_KEYWORD" => parameters.varkw = Some(parameter),
                kind => {
                    parameters.positional_only_count += usize::from(kind == "POSITIONAL_ONLY");
                    parameters.positional_count += usize::from(kind != "KEYWORD_ONLY");
                    parameters.named.push(parameter);
                }
            }
        }
        Ok(parameters)
    }

    #[inline]
    pub fn signature(&self) -> Signature<'_, Cow<'_, str>> {
        let (named, starred) = self.names.split_at(self.named.len());
        let (positional, keyword_only) = named.split_at(self.positional_count);
        Signature {
            positional,
            positional_only: self.positional_only_count,
            keyword_only,
            varargs: self.varargs.as_ref().and(starred.first()),
            varkw: self.varkw.as_ref().and(starred.last()),
        }
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.named.iter().try_for_each(|parameter| visit.call(&parameter.default))
    }
}
