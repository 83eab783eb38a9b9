//! The walk as the resolver's environment: values on entry, each step of the way recorded.

use livescope_activity::{Import, Origin, Read, Variable};
use livescope_live_values::cpython::Analysis;
use livescope_live_values::{Environment, Kind, Outcome, Reason};

use livescope_syntax::{Constant, Symbol};
use pyo3::prelude::*;

use super::Walk;
use super::aliases::Ignored;
use super::imports::Imported;
use super::lookup::Found;
use super::reads::Frame;
use crate::DependencyKind;

/// What a read gives, and what it inherits from its root.
#[derive(Clone)]
pub(super) struct Reached<'py> {
    pub found: Found<'py>,
    pub kind: DependencyKind,
    /// The function may have stored to it first, so it may have another value by then.
    pub is_reassigned: bool,
    /// It is a function of a library that need not be loaded, so it counts only if it was replaced.
    pub is_library_call: bool,
}

impl<'py> Reached<'py> {
    pub fn root(found: Found<'py>, kind: DependencyKind) -> Self {
        Self { found, kind, is_reassigned: false, is_library_call: false }
    }
}

pub(super) struct Watching<'w, 'a, 'py> {
    pub walk: &'w mut Walk<'a, 'py>,
    pub analysis: &'w Analysis,
    pub frame: &'w Frame<'py>,
    pub ignored: &'w Ignored,
    pub imports: &'w Imported<'py>,
    /// Which of its imports to take for a variable that has several bindings.
    pub choice: Option<usize>,
}

type Answer<'py> = Result<Reached<'py>, Reason>;

impl<'py> Watching<'_, '_, 'py> {
    fn step(
        &mut self,
        read: &Read,
        base: &Reached<'py>,
        look: impl FnOnce(&mut Walk<'_, 'py>, &Bound<'py, PyAny>) -> PyResult<Found<'py>>,
    ) -> PyResult<Answer<'py>> {
        let (Found::Value(object), false) = (&base.found, self.ignored.has(read)) else {
            return Ok(Err(Reason::Local));
        };
        Ok(match look(self.walk, object)? {
            Found::NeedsWhole => Err(Reason::RunsCode),
            found => Ok(Reached { found, is_reassigned: base.is_reassigned || read.reassigned, ..*base }),
        })
    }
}

impl<'py> Environment for Watching<'_, '_, 'py> {
    type Value = Reached<'py>;
    type Error = PyErr;

    fn outer(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        if self.ignored.has(read) {
            return Ok(Outcome::new(Kind::Global, Err(Reason::Local)));
        }
        let name = self.analysis.identifier(self.walk.py, variable.name);
        let (found, kind) = self.walk.variable(name, self.frame, variable.origin == Origin::Outer)?;
        Ok(Outcome::new(
            Kind::Global,
            Ok(Reached { is_reassigned: read.reassigned, ..Reached::root(found, kind) }),
        ))
    }

    fn parameter(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        let name = &self.analysis.reads().symbols()[variable.name];
        let value = match &self.frame.first {
            Some((Some(first), value)) if first == name && !self.ignored.has(read) => {
                let root = Reached::root(Found::Value(value.clone()), DependencyKind::Parameter);
                Ok(Reached { is_reassigned: read.reassigned, ..root })
            }
            _ => Err(Reason::Argument),
        };
        Ok(Outcome::new(Kind::Parameter, value))
    }

    fn attribute(&mut self, read: &Read, base: &Self::Value, name: Symbol) -> PyResult<Answer<'py>> {
        let name = self.analysis.identifier(self.walk.py, name);
        self.step(read, base, |walk, object| walk.attribute(object, name))
    }

    fn item(&mut self, read: &Read, base: &Self::Value, key: &Self::Value) -> PyResult<Answer<'py>> {
        self.step(read, base, |walk, object| match &key.found {
            Found::Value(value) if !key.is_reassigned => walk.item(object, value),
            _ => Ok(Found::NeedsWhole),
        })
    }

    fn literal(&mut self, literal: &Constant) -> PyResult<Self::Value> {
        Ok(Reached::root(Found::Value(literal.to_object(self.walk.py)?), DependencyKind::Global))
    }

    fn import(&mut self, import: &Import) -> PyResult<Answer<'py>> {
        Ok(self.imports.followed.get(&std::ptr::from_ref(import)).cloned().ok_or(Reason::RunsCode))
    }

    fn assumed(&mut self, read: &Read, variable: &Variable) -> Option<Self::Value> {
        let choice = self.choice.filter(|_| !self.ignored.has(read))?;
        self.imports.possible.get(&variable.name)?.get(choice).cloned()
    }

    fn wants_entry_values(&self) -> bool {
        true
    }
}
