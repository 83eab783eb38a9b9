//! The plain function behind a callable.

use livescope_runtime::{class, descriptor, function, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyType};

use super::chain::CycleCheck;
use super::held::held_arguments;
use super::layer::{Layer, peel, peel_call};

/// The plain function behind a callable, and what is already bound to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Callee<'py> {
    /// The function.
    pub function: Bound<'py, PyFunction>,
    /// The receiver and the partials' arguments, by parameter name. What `*args` or `**kwargs` would
    /// collect is left out, and so is a value that a wrapper takes under a name that the function lacks.
    pub arguments: Vec<(Bound<'py, PyString>, Bound<'py, PyAny>)>,
}

impl<'py> Callee<'py> {
    /// Goes through methods, partials and callable instances. With `unwrap` it also goes through declared
    /// decorators, registered wrappers and `__wrapped__`, to the innermost function written in Python.
    ///
    /// No user code runs, other than a registered `describe`. A class, a builtin or a non-callable is a
    /// `TypeError`, and a cycle of wrappers is a `ValueError`.
    #[inline]
    pub fn of(callable: &Bound<'py, PyAny>, unwrap: bool) -> PyResult<Self> {
        match callable.cast::<PyFunction>() {
            Ok(function) if !unwrap || function::attributes(function).is_none() => {
                Ok(Self { function: function.clone(), arguments: Vec::new() })
            }
            _ => Self::through_layers(callable, unwrap),
        }
    }

    fn through_layers(callable: &Bound<'py, PyAny>, unwrap: bool) -> PyResult<Self> {
        let mut path: Vec<(Bound<'py, PyAny>, Layer<'py>)> = Vec::new();
        let mut cycles = CycleCheck::default();
        let mut first_dead_end = None;
        let mut current = callable.clone();
        let mut may_unwrap = unwrap;
        loop {
            let layer = if may_unwrap { peel(&current)? } else { peel_call(&current)? };
            // After backtracking, do not follow a wrapper into the same dead end again.
            if let Some(layer) = layer.filter(|layer| may_unwrap == unwrap || !layer.kind.is_wrapper()) {
                cycles.step(&current)?;
                let outer = std::mem::replace(&mut current, layer.inner.clone());
                path.push((outer, layer));
                may_unwrap = unwrap;
            } else if let Ok(function) = current.cast::<PyFunction>() {
                return Ok(Self { arguments: held_arguments(path, function)?, function: function.clone() });
            } else {
                // Under `functools.wraps(len)`, the wrapper is the innermost function.
                let dead_end = first_dead_end.get_or_insert(current);
                let wrapper = path.iter().rposition(|(_, layer)| unwrap && layer.kind.is_wrapper());
                let Some(index) = wrapper else { return Err(not_a_function(dead_end)) };
                current = path[index].0.clone();
                path.truncate(index);
                cycles.reset();
                may_unwrap = false;
            }
        }
    }
}

fn not_a_function(object: &Bound<'_, PyAny>) -> PyErr {
    let py = object.py();
    let class = object.get_type();
    let name = class::name(&class);
    let call = class::member(&class, intern!(py, "__call__"));
    let found = match (object.cast::<PyType>(), call) {
        (Ok(class), _) => format!("'{}' is a class; pass one of its methods", class::name(class)),
        (_, None) => format!("an object of type '{name}' is not callable"),
        (_, Some(call)) if descriptor::is_slot_wrapper(&call) => {
            format!("an object of type '{name}' is a builtin, with no Python code")
        }
        _ => {
            format!("the __call__ of '{name}' is a descriptor that would have to run; pass the method itself")
        }
    };
    PyTypeError::new_err(format!("expected a Python function, but {found}"))
}
