//! The text of anything that `inspect.getsource` takes.

use livescope_runtime::{Exception, class, intern};
use livescope_syntax::text::Definition;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyFrame, PyFunction, PyModule, PyTraceback, PyType};

use super::class::{Witness, class_source, function_in};
use super::evidence::Evidence;
use super::function::{cut, describe, function_source};
use super::origin::Origin;
use crate::cpython::bytecode::Code;
use crate::cpython::chain::CycleCheck;
use crate::cpython::{LayerKind, peel};

/// The text of a definition or of a whole module.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A function, a lambda or a class.
    Definition(Definition),
    /// A module.
    Module(String),
}

impl Source {
    /// The source of a function, method, class, module, code object, frame or traceback, under any decorators.
    ///
    /// Anything else is a `TypeError`. The other errors are those of [`function_source`].
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let mut object = undecorated(object)?;
        if let Ok(function) = object.cast::<PyFunction>() {
            return function_source(function).map(Self::Definition);
        }
        if object.is_instance_of::<PyTraceback>() {
            object = object.getattr(intern!(py, "tb_frame"))?;
        }
        if let Ok(class) = object.cast::<PyType>() {
            if class.getattr(intern!(py, "__flags__"))?.extract::<std::ffi::c_ulong>()?
                & pyo3::ffi::Py_TPFLAGS_IMMUTABLETYPE
                != 0
            {
                return Err(PyTypeError::new_err(format!("'{}' is a built-in class", class::name(class))));
            }
            class_source(class).map(Self::Definition)
        } else if let Ok(module) = object.cast::<PyModule>() {
            module_source(module).map(Self::Module)
        } else if object.is_instance_of::<PyFrame>() {
            code_source(&object.getattr("f_code")?, object.getattr("f_globals")?.cast_into().ok())
        } else if object.is_instance_of::<PyCode>() {
            code_source(&object, None)
        } else {
            Err(PyTypeError::new_err(format!(
                "expected a module, class, method, function, traceback, frame or code object, got '{}'",
                class::name(&object.get_type())
            )))
        }
    }

    /// The text.
    pub fn text(&self) -> &str {
        match self {
            Self::Definition(definition) => definition.text(),
            Self::Module(text) => text,
        }
    }

    /// The line on which a definition starts. As in `inspect`, it is 0 for a module.
    pub fn line(&self) -> u32 {
        match self {
            Self::Definition(definition) => definition.start().0,
            Self::Module(_) => 0,
        }
    }
}

/// What lies under methods and wrappers. Partials and callable instances have no text of their own.
fn undecorated<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let mut guard = CycleCheck::default();
    let mut object = object.clone();
    while let Some(layer) = peel(&object)? {
        if matches!(layer.kind, LayerKind::Partial { .. } | LayerKind::Instance { .. }) {
            break;
        }
        guard.step(&object)?;
        object = layer.inner;
    }
    Ok(object)
}

fn code_source<'py>(code: &Bound<'py, PyAny>, globals: Option<Bound<'py, PyDict>>) -> PyResult<Source> {
    let origin = Origin::of_code(code, globals)?;
    let is_module = code.getattr("co_name")?.eq("<module>")?;
    let code = Code::of(code)?;
    let find = |evidence: &Evidence<'_, 'py>| {
        let text = evidence.document.text.as_str();
        if !is_module {
            return Ok(cut(&code, None, evidence)?.map(Source::Definition));
        }
        Ok(evidence.supports(&code, "<module>", &(0..text.len()))?.then(|| Source::Module(text.to_owned())))
    };
    origin.search(|| describe(&code), find)
}

/// A module's own code is gone once it has run, so its functions and methods stand witness.
fn module_source<'py>(module: &Bound<'py, PyModule>) -> PyResult<String> {
    let py = module.py();
    let subject = format!("module '{}'", module.name().map(|name| name.to_string()).unwrap_or_default());
    let Some(origin) = Origin::of_module(module) else {
        return Err(
            Exception::SourceUnavailable.new_err(py, format!("no source for {subject}: it has no file"))
        );
    };
    let find = |evidence: &Evidence<'_, 'py>| {
        for member in module.dict().values().iter().filter(|_| !evidence.is_unedited) {
            let functions = match member.cast::<PyType>() {
                Ok(class) => Witness::of(class)?.methods,
                Err(_) => function_in(&member)?.into_iter().collect(),
            };
            for function in functions {
                let code = Code::of(&function.getattr("__code__")?)?;
                if origin.is_file_of(&code.object)? && cut(&code, Some(&function), evidence)?.is_none() {
                    return Ok(None);
                }
            }
        }
        Ok(Some(evidence.document.text.as_str().to_owned()))
    };
    origin.search(|| subject, find)
}
