//! The text of anything that `inspect.getsource` takes. `livescope-source` finds it, once it is unwrapped.

use livescope_runtime::{class, descriptor, intern, unless_raised};
use livescope_source::cpython::{code_source, function_source, module_code_source, module_source};
use livescope_syntax::text::Definition;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyFrame, PyFunction, PyModule, PyTraceback, PyType};

use crate::cpython::chain::CycleCheck;
use crate::cpython::{Callee, LayerKind, peel};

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
            if class::is_immutable(class) {
                return Err(PyTypeError::new_err(format!("'{}' is a built-in class", class::name(class))));
            }
            class_source(class).map(Self::Definition)
        } else if let Ok(module) = object.cast::<PyModule>() {
            module_source(module, function_in).map(Self::Module)
        } else if object.is_instance_of::<PyFrame>() {
            of_code(&object.getattr("f_code")?, object.getattr("f_globals")?.cast_into().ok())
        } else if object.is_instance_of::<PyCode>() {
            of_code(&object, None)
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

fn of_code<'py>(code: &Bound<'py, PyAny>, globals: Option<Bound<'py, PyDict>>) -> PyResult<Source> {
    if code.getattr(intern!(code.py(), "co_name"))?.eq("<module>")? {
        return module_code_source(code.cast()?, globals).map(Source::Module);
    }
    code_source(code.cast()?, globals).map(Source::Definition)
}

/// The `class` statement that created this class object. The errors are those of [`function_source`].
pub fn class_source(class: &Bound<'_, PyType>) -> PyResult<Definition> {
    livescope_source::cpython::class_source(class, function_in)
}

/// The function in a member of a class or module, under its decorators.
fn function_in<'py>(member: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyFunction>>> {
    let py = member.py();
    let mut member = member.clone();
    if class::of(&member).is(descriptor::property_class(py)) {
        member = member.getattr(intern!(py, "fget"))?;
    }
    Ok(unless_raised(py, Callee::of(&member, true))?.map(|callee| callee.function))
}
