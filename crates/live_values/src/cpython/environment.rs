//! The environment for resolving a live function.

use livescope_activity::{Import, Origin, Read, Variable};
use livescope_inspect_compat::cpython::Callee;
use livescope_namespace::Evaluate;
use livescope_namespace::cpython::{attribute, instance_attribute_of_class, item};
use livescope_qual_names::Name;
use livescope_runtime::descriptor::is_descriptor;
use livescope_runtime::function;
use livescope_runtime::module::is_lazy_import;
use livescope_syntax::{Constant, Symbol};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PySuper, PyType};

use super::annotations::annotated_class;
use super::options::KnownValues;
use super::variables::{cell, global};
use super::{Analysis, Options, import};
use crate::{Environment, Found, Kind, Outcome, Reason};

type Object<'py> = Bound<'py, PyAny>;

/// The [`Environment`] of a live function: its closure, globals and builtins, and what the caller gave.
pub(super) struct FunctionEnvironment<'a, 'py> {
    function: &'a Bound<'py, PyFunction>,
    analysis: &'a Analysis,
    given: KnownValues<'py>,
    evaluate: Evaluate,
}

impl<'a, 'py> FunctionEnvironment<'a, 'py> {
    /// `analysis` is that of the callee's function. Options that do not fit it are a `TypeError`.
    #[inline]
    pub fn new(callee: &'a Callee<'py>, analysis: &'a Analysis, options: &Options<'py>) -> PyResult<Self> {
        let (function, given) = (&callee.function, KnownValues::new(callee, options)?);
        Ok(Self { function, analysis, given, evaluate: options.evaluate })
    }

    fn given(&self, table: &Option<Bound<'py, PyDict>>, name: Symbol) -> PyResult<Option<Object<'py>>> {
        table.as_ref().map_or(Ok(None), |table| table.get_item(self.analysis.identifier(table.py(), name)))
    }
}

impl<'py> Environment for FunctionEnvironment<'_, 'py> {
    type Value = Object<'py>;
    type Error = PyErr;

    #[inline]
    fn outer(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Object<'py>>> {
        if self.given.literals.is_some()
            && let Name::Symbol(written) = self.analysis.reads().names()[read.name]
        {
            for name in [variable.name, written] {
                if let Some(value) = self.given(&self.given.literals, name)? {
                    return Ok(Outcome::new(Kind::Literal, Ok(value)));
                }
            }
        }
        match self.analysis.cell_index(variable.name) {
            Some(index) if variable.origin == Origin::Outer => {
                Ok(Outcome::new(Kind::Closure, cell(self.function, index)))
            }
            _ => global(
                self.function,
                self.analysis.identifier(self.function.py(), variable.name),
                self.evaluate,
            ),
        }
    }

    fn parameter(&mut self, _: &Read, variable: &Variable) -> PyResult<Outcome<Object<'py>>> {
        let value = self.given(&self.given.values, variable.name)?.ok_or(Reason::Argument);
        let mut outcome = Outcome::new(Kind::Parameter, value);
        if outcome.value.is_err() {
            outcome.class = match self.given(&self.given.classes, variable.name)? {
                None => annotated_class(self.function, self.analysis, variable.name)?,
                class => class,
            };
        }
        Ok(outcome)
    }

    #[inline]
    fn attribute(&mut self, _: &Read, base: &Object<'py>, name: Symbol) -> PyResult<Found<Object<'py>>> {
        if is_lazy_import(base) {
            return Ok(Err(Reason::RunsCode));
        }
        Ok(Reason::NoAttribute.if_missing(attribute(
            base,
            self.analysis.identifier(base.py(), name),
            self.evaluate,
        )?))
    }

    fn item(&mut self, _: &Read, base: &Object<'py>, key: &Object<'py>) -> PyResult<Found<Object<'py>>> {
        Ok(Reason::NoItem.if_missing(item(base, key)?))
    }

    fn literal(&mut self, literal: &Constant) -> PyResult<Object<'py>> {
        literal.to_object(self.function.py())
    }

    fn import(&mut self, statement: &Import) -> PyResult<Found<Object<'py>>> {
        import(
            statement,
            self.analysis.reads().symbols(),
            function::globals(self.function).cast()?,
            self.evaluate,
        )
    }

    fn is_class(&self, value: &Object<'py>) -> bool {
        is_class(value)
    }

    fn is_descriptor(&self, value: &Object<'py>) -> bool {
        is_descriptor(value)
    }

    fn class_attribute(&mut self, class: &Object<'py>, name: Symbol) -> Option<Object<'py>> {
        let class = class.cast().ok().filter(|_| self.is_class(class))?;
        instance_attribute_of_class(class, self.analysis.identifier(class.py(), name))
    }
}

pub(super) fn is_class(value: &Object<'_>) -> bool {
    // The results of `type(x)` and `super()` get their attributes from another class.
    value.cast::<PyType>().is_ok_and(|class| {
        !class.is_subclass_of::<PyType>().unwrap_or(true)
            && !class.is_subclass_of::<PySuper>().unwrap_or(true)
    })
}
