//! The exception classes that every livescope crate raises.

use pyo3::exceptions::{PyException, PyOSError, PySyntaxError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::{Once, inspectable};

/// `livescope.Error` and its subclasses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exception {
    /// The base of the others.
    Error,
    /// There is no text for a definition. Also an `OSError`.
    SourceUnavailable,
    /// The file no longer holds the text that was compiled. Also an `OSError`.
    SourceChanged,
    /// The input is past a documented limit. Also a `ValueError`.
    LimitExceeded,
    /// A strict snapshot met something that it cannot fully see.
    OpaqueDependency,
    /// A tree cannot be made into a function. Also a `SyntaxError`.
    CompileError,
    /// Code under a traced condition cannot be given to the back end.
    ConversionError,
}

impl Exception {
    /// Every class.
    pub const ALL: &[Self] = &[
        Self::Error,
        Self::SourceUnavailable,
        Self::SourceChanged,
        Self::LimitExceeded,
        Self::OpaqueDependency,
        Self::CompileError,
        Self::ConversionError,
    ];

    /// The Python class.
    pub fn class(self, py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
        static CLASSES: [Once<Py<PyType>>; Exception::ALL.len()] =
            [const { Once::new() }; Exception::ALL.len()];
        Ok(CLASSES[self as usize].get_or_try_init(py, || self.define(py))?.bind(py))
    }

    /// An error of this class.
    pub fn new_err(self, py: Python<'_>, message: impl Into<String>) -> PyErr {
        self.class(py).map_or_else(
            |error| error,
            |class| inspectable(py, PyErr::from_type(class.clone(), message.into())),
        )
    }

    /// Whether `error` is of this class or a subclass.
    pub fn matches(self, py: Python<'_>, error: &PyErr) -> bool {
        self.class(py).is_ok_and(|class| error.is_instance(py, class))
    }

    fn define(self, py: Python<'_>) -> PyResult<Py<PyType>> {
        let (doc, builtin) = match self {
            Self::Error => ("The base of livescope's own errors.", Some(py.get_type::<PyException>())),
            Self::SourceUnavailable => {
                ("There is no text for this definition.", Some(py.get_type::<PyOSError>()))
            }
            Self::SourceChanged => {
                ("The file was edited after it was imported.", Some(py.get_type::<PyOSError>()))
            }
            Self::LimitExceeded => {
                ("The input is past a documented limit.", Some(py.get_type::<PyValueError>()))
            }
            Self::CompileError => {
                ("A tree cannot be made into a function.", Some(py.get_type::<PySyntaxError>()))
            }
            Self::ConversionError => ("Code under a traced condition cannot be given to the back end.", None),
            Self::OpaqueDependency => ("A strict snapshot met something that it cannot fully see.", None),
        };
        let mut bases = Vec::new();
        if self != Self::Error {
            bases.push(Self::Error.class(py)?.clone());
        }
        bases.extend(builtin);
        let members = PyDict::new(py);
        members.set_item("__module__", "livescope")?;
        members.set_item("__doc__", doc)?;
        if self == Self::CompileError {
            members.set_item("node", py.None())?;
        }
        let class =
            py.get_type::<PyType>().call1((format!("{self:?}"), PyTuple::new(py, bases)?, members))?;
        Ok(class.cast_into::<PyType>()?.unbind())
    }
}
