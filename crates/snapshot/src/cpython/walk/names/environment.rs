//! The walk as the resolver's environment: values on entry, each step of the way recorded.

use livescope_activity::{Import, Origin, Read, Variable};
use livescope_live_values::cpython::Analysis;
use livescope_live_values::{Environment, Kind, Outcome, Reason};

use livescope_syntax::{Constant, Symbol};
use pyo3::prelude::*;

use super::CodeContext;
use super::aliases::Ignored;
use super::imports::Imported;
use super::lookup::LookedUp;
use crate::DependencyKind;
use crate::cpython::walk::Walk;
use crate::cpython::walk::sharing::AccessId;

/// What a read gives, and what it inherits from its root.
#[derive(Clone)]
pub(crate) struct ReadValue<'py> {
    pub found: LookedUp<'py>,
    pub kind: DependencyKind,
    /// The function may have stored to it first, so it may have another value by then.
    pub is_reassigned: bool,
    /// It is a function of a library that need not be loaded, so it counts only if it was replaced.
    pub is_library_call: bool,
    /// The step that gave it.
    pub access: Option<AccessId>,
}

impl<'py> ReadValue<'py> {
    pub fn root(found: LookedUp<'py>, kind: DependencyKind) -> Self {
        Self { found, kind, is_reassigned: false, is_library_call: false, access: None }
    }

    /// The value, for picking one item or attribute of something else. `None` if code may replace it first.
    pub fn as_key(&self, walk: &mut Walk<'_, 'py>) -> Option<&Bound<'py, PyAny>> {
        let (LookedUp::Value(value), false) = (&self.found, self.is_reassigned) else { return None };
        walk.note_key(self.access);
        Some(value)
    }
}

pub(crate) struct WalkEnvironment<'w, 'a, 'py> {
    pub walk: &'w mut Walk<'a, 'py>,
    pub analysis: &'w Analysis,
    pub context: &'w CodeContext<'py>,
    pub ignored: &'w Ignored,
    pub imports: &'w Imported<'py>,
    /// Which of its imports to take for a variable that has several bindings.
    pub choice: Option<usize>,
}

type Answer<'py> = Result<ReadValue<'py>, Reason>;

impl<'py> WalkEnvironment<'_, '_, 'py> {
    fn step(
        &mut self,
        read: &Read,
        base: &ReadValue<'py>,
        name: Option<&Bound<'py, PyAny>>,
        look: impl FnOnce(&mut Walk<'_, 'py>, &Bound<'py, PyAny>) -> PyResult<LookedUp<'py>>,
    ) -> PyResult<Answer<'py>> {
        let (LookedUp::Value(object), false) = (&base.found, self.ignored.has(read)) else {
            return Ok(Err(Reason::Local));
        };
        Ok(match look(self.walk, object)? {
            LookedUp::NeedsWhole => Err(Reason::RunsCode),
            found => {
                // Whether such a library is loaded yet must not show in the key.
                let access =
                    if base.is_library_call { None } else { self.walk.note_read(object, name, base.access) };
                let is_reassigned = base.is_reassigned || read.reassigned || self.walk.may_be_rebound(access);
                Ok(ReadValue { found, is_reassigned, access, ..*base })
            }
        })
    }
}

impl<'py> Environment for WalkEnvironment<'_, '_, 'py> {
    type Value = ReadValue<'py>;
    type Error = PyErr;

    fn outer(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        if self.ignored.has(read) {
            return Ok(Outcome::new(Kind::Global, Err(Reason::Local)));
        }
        let name = self.analysis.identifier(self.walk.py, variable.name);
        let may_be_free = variable.origin == Origin::Outer;
        let (found, kind) = self.walk.variable(name, self.context, may_be_free)?;
        let (holder, name) = self.context.holder_of(name, may_be_free)?;
        let access = self.walk.note_read(&holder, name, None);
        let is_reassigned = read.reassigned || self.walk.may_be_rebound(access);
        Ok(Outcome::new(
            Kind::Global,
            Ok(ReadValue { is_reassigned, access, ..ReadValue::root(found, kind) }),
        ))
    }

    fn parameter(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        let name = &self.analysis.reads().symbols()[variable.name];
        let value = match &self.context.first {
            Some((Some(first), value)) if first == name && !self.ignored.has(read) => {
                let root = ReadValue::root(LookedUp::Value(value.clone()), DependencyKind::Parameter);
                Ok(ReadValue { is_reassigned: read.reassigned, ..root })
            }
            _ => Err(Reason::Argument),
        };
        Ok(Outcome::new(Kind::Parameter, value))
    }

    fn attribute(&mut self, read: &Read, base: &Self::Value, name: Symbol) -> PyResult<Answer<'py>> {
        let name = self.analysis.identifier(self.walk.py, name);
        let is_describer = self.context.is_describer;
        self.step(read, base, Some(name), |walk, object| walk.attribute_for_code(object, name, is_describer))
    }

    fn item(&mut self, read: &Read, base: &Self::Value, key: &Self::Value) -> PyResult<Answer<'py>> {
        self.step(read, base, None, |walk, object| match key.as_key(walk) {
            Some(key) => walk.item(object, key),
            None => Ok(LookedUp::NeedsWhole),
        })
    }

    fn literal(&mut self, literal: &Constant) -> PyResult<Self::Value> {
        Ok(ReadValue::root(LookedUp::Value(literal.to_object(self.walk.py)?), DependencyKind::Global))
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
