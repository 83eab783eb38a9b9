//! The options of `resolve`.

use livescope_inspect_compat::cpython::Callee;
use livescope_namespace::Evaluate;
use livescope_runtime::function;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyMapping, PyString, PyType};

/// The options of [`resolve`](super::resolve). Start from `Options::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options<'py> {
    /// Values of parameters, by name.
    pub args: Option<Bound<'py, PyMapping>>,
    /// Classes of parameters, by name.
    pub arg_types: Option<Bound<'py, PyMapping>>,
    /// Values that replace the globals, builtins and closure variables of their names.
    pub literals: Option<Bound<'py, PyMapping>>,
    /// What user code may run.
    pub evaluate: Evaluate,
    /// Whether to go through decorators to the innermost function. On by default.
    pub unwrap: bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { args: None, arg_types: None, literals: None, evaluate: Evaluate::default(), unwrap: true }
    }
}

/// The options' tables, checked against the function and joined with what is already bound to it.
pub(super) struct KnownValues<'py> {
    pub values: Option<Bound<'py, PyDict>>,
    pub classes: Option<Bound<'py, PyDict>>,
    pub literals: Option<Bound<'py, PyDict>>,
}

impl<'py> KnownValues<'py> {
    #[inline]
    pub fn new(callee: &Callee<'py>, options: &Options<'py>) -> PyResult<Self> {
        let function = &callee.function;
        let of_parameters = |option, table: &Option<_>| {
            table.as_ref().map(|table| by_parameter(function, option, table)).transpose()
        };
        let mut values = of_parameters("args", &options.args)?;
        for (name, value) in &callee.arguments {
            let values = values.get_or_insert_with(|| PyDict::new(function.py()));
            if !values.contains(name)? {
                values.set_item(name, value)?;
            }
        }
        let classes = of_parameters("arg_types", &options.arg_types)?;
        if let Some((name, value)) =
            classes.iter().flatten().find(|(_, value)| !value.is_instance_of::<PyType>())
        {
            let found = value.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "arg_types['{name}'] must be a class, not an instance of {found}"
            )));
        }
        let literals = options.literals.as_ref().map(|table| by_name("literals", table, Ok)).transpose()?;
        Ok(Self { values, classes, literals })
    }
}

fn by_parameter<'py>(
    function: &Bound<'py, PyFunction>,
    option: &str,
    table: &Bound<'py, PyMapping>,
) -> PyResult<Bound<'py, PyDict>> {
    let code = function::code(function)?;
    let parameters = code.parameters();
    by_name(option, table, |name| {
        parameters.find(&name).map(ToString::to_string).ok_or_else(|| {
            let function = function.getattr("__qualname__").map(|name| name.to_string()).unwrap_or_default();
            PyTypeError::new_err(format!(
                "{option} has {name:?}, which is not a parameter of {function}({})",
                parameters.all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ))
        })
    })
}

fn by_name<'py>(
    option: &str,
    table: &Bound<'py, PyMapping>,
    rename: impl Fn(String) -> PyResult<String>,
) -> PyResult<Bound<'py, PyDict>> {
    let copy = PyDict::new(table.py());
    for pair in table.items()? {
        let (name, value): (Bound<'py, PyAny>, Bound<'py, PyAny>) = pair.extract()?;
        let Ok(name) = name.cast::<PyString>() else {
            return Err(PyTypeError::new_err(format!(
                "the keys of {option} must be str, not {}",
                name.get_type().name()?
            )));
        };
        copy.set_item(rename(name.to_string_lossy().into_owned())?, value)?;
    }
    Ok(copy)
}
