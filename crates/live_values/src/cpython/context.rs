//! The environment for resolving a tree that has no live function. The caller supplies the values.

use livescope_activity::{Import, Read, Reads, Variable};
use livescope_anno::Annotations;
use livescope_namespace::cpython::{attribute, instance_attribute_of_class, item};
use livescope_namespace::{Evaluate, Lookup};
use livescope_qual_names::Name;
use livescope_runtime::descriptor::is_descriptor;
use livescope_syntax::{Constant, Symbol};
use pyo3::exceptions::{PyAttributeError, PyNameError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

use super::environment::is_class;
use super::import;
use crate::{Environment, Found, Kind, Outcome, Reason};

type Object<'py> = Bound<'py, PyAny>;

/// An [`Environment`] made of the caller's tables, each of which needs only `in` and `[]`.
///
/// It runs whatever `getattr` runs, and a missing attribute is an `AttributeError`.
#[non_exhaustive]
pub struct Context<'a, 'py> {
    pub(super) reads: &'a Reads,
    /// The values of names from outside.
    pub namespace: Object<'py>,
    /// Values that replace those of the namespace.
    pub literals: Option<Object<'py>>,
    /// The values of parameters. They also replace literals and the namespace.
    pub arg_values: Option<Object<'py>>,
    /// The classes of parameters.
    pub arg_types: Option<Object<'py>>,
    /// Classes that the caller declared for individual nodes.
    pub classes: Annotations<Object<'py>>,
}

impl<'a, 'py> Context<'a, 'py> {
    /// A context for resolving `reads` that has only a namespace.
    pub fn new(reads: &'a Reads, namespace: Object<'py>) -> Self {
        Self {
            reads,
            namespace,
            literals: None,
            arg_values: None,
            arg_types: None,
            classes: Annotations::new(),
        }
    }

    /// What the namespace has under `name`.
    pub fn in_namespace(&self, name: &str) -> PyResult<Option<Object<'py>>> {
        entry(&self.namespace, name)
    }

    /// `base.name`, with an error that names the attribute and runs no `__repr__`.
    pub fn required_attribute(base: &Object<'py>, name: &str) -> PyResult<Object<'py>> {
        match attribute(base, &PyString::intern(base.py(), name), Evaluate::All)? {
            Lookup::Found(value) => Ok(value),
            Lookup::Raised(error) => Err(error),
            _ => {
                let class = base.get_type().name()?;
                let owner = match livescope_namespace::cpython::name_of(base) {
                    Some(own) => format!("{class} '{own}'"),
                    None => format!("'{class}' object"),
                };
                Err(PyAttributeError::new_err(format!("{owner} has no attribute {name}")))
            }
        }
    }

    /// A private name is found under its mangled form, or as written.
    fn find(
        &self,
        table: Option<&Object<'py>>,
        read: &Read,
        variable: &Variable,
    ) -> PyResult<Option<Object<'py>>> {
        let (Some(table), symbols) = (table, self.reads.symbols()) else { return Ok(None) };
        match (entry(table, &symbols[variable.name])?, self.reads.names()[read.name]) {
            (None, Name::Symbol(written)) if written != variable.name => entry(table, &symbols[written]),
            (found, _) => Ok(found),
        }
    }

    fn with_class(
        &self,
        outcome: Outcome<Object<'py>>,
        read: &Read,
        variable: &Variable,
    ) -> PyResult<Outcome<Object<'py>>> {
        match self.find(self.arg_types.as_ref(), read, variable)? {
            Some(other) if !other.is_instance_of::<PyType>() => {
                let (name, found) = (&self.reads.symbols()[variable.name], other.get_type().name()?);
                Err(PyTypeError::new_err(format!(
                    "arg_types['{name}'] must be a class, not an instance of {found}"
                )))
            }
            class => Ok(Outcome { class, ..outcome }),
        }
    }
}

fn entry<'py>(table: &Object<'py>, name: &str) -> PyResult<Option<Object<'py>>> {
    match table.contains(name)?.then(|| table.get_item(name)).transpose() {
        // In a closure's namespace, an empty cell passes `in` but raises `NameError` when it is read.
        Err(error) if error.is_instance_of::<PyNameError>(table.py()) => Ok(None),
        found => found,
    }
}

impl<'py> Environment for Context<'_, 'py> {
    type Value = Object<'py>;
    type Error = PyErr;

    fn outer(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Object<'py>>> {
        let layers = [
            (Kind::Parameter, self.arg_values.as_ref()),
            (Kind::Literal, self.literals.as_ref()),
            (Kind::Global, Some(&self.namespace)),
        ];
        for (kind, table) in layers {
            if let Some(value) = self.find(table, read, variable)? {
                return Ok(Outcome::new(kind, Ok(value)));
            }
        }
        self.with_class(Outcome::new(Kind::Global, Err(Reason::Undefined)), read, variable)
    }

    fn parameter(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Object<'py>>> {
        let value = self.find(self.arg_values.as_ref(), read, variable)?.ok_or(Reason::Argument);
        self.with_class(Outcome::new(Kind::Parameter, value), read, variable)
    }

    fn attribute(&mut self, _: &Read, base: &Object<'py>, name: Symbol) -> PyResult<Found<Object<'py>>> {
        Self::required_attribute(base, &self.reads.symbols()[name]).map(Ok)
    }

    fn item(&mut self, _: &Read, base: &Object<'py>, key: &Object<'py>) -> PyResult<Found<Object<'py>>> {
        Ok(Reason::NoItem.if_missing(item(base, key)?))
    }

    fn literal(&mut self, literal: &Constant) -> PyResult<Object<'py>> {
        literal.to_object(self.namespace.py())
    }

    fn import(&mut self, statement: &Import) -> PyResult<Found<Object<'py>>> {
        // A relative import needs to know its package.
        let globals = PyDict::new(self.namespace.py());
        for name in ["__package__", "__name__", "__path__"].into_iter().filter(|_| statement.level > 0) {
            self.in_namespace(name)?.map(|value| globals.set_item(name, value)).transpose()?;
        }
        import(statement, self.reads.symbols(), &globals, Evaluate::All)
    }

    fn is_class(&self, value: &Object<'py>) -> bool {
        is_class(value)
    }

    fn is_descriptor(&self, value: &Object<'py>) -> bool {
        is_descriptor(value)
    }

    fn class_attribute(&mut self, class: &Object<'py>, name: Symbol) -> Option<Object<'py>> {
        let class = class.cast().ok().filter(|_| is_class(class))?;
        instance_attribute_of_class(class, &PyString::intern(class.py(), &self.reads.symbols()[name]))
    }

    fn declared_class(&mut self, read: &Read) -> Option<Object<'py>> {
        self.classes.get(read.node?).cloned()
    }
}
