//! The walk as the resolver's environment: it gives values on entry, and each step of the way is recorded.

use ahash::AHashSet;
use livescope_activity::{Import, Origin, Read, Variable};
use livescope_guard::Probe;
use livescope_live_values::{Environment, Kind, Outcome, Reason};
use livescope_manifest::DependencyKind;
use livescope_qual_names::NameId;
use livescope_syntax::{Constant, Symbol};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use super::aliases::IgnoredReads;
use super::imports::Imported;
use super::lookup::{self, Found};
use super::{BytecodeAnalysis, Scope};
use crate::cpython::Object;
use crate::cpython::deferred::AccessId;
use crate::cpython::reader::Reader;
use crate::cpython::sink::Sink;

/// What a read gives, and what it inherits from its root.
#[derive(Clone)]
pub(super) struct ReadValue<'py> {
    pub found: Found<'py>,
    pub kind: DependencyKind,
    /// The function may have stored to it first, so it may have another value by then.
    pub is_reassigned: bool,
    /// It is a function of a library that need not be loaded, so it is keyed only if it was replaced.
    pub is_library_call: bool,
    /// The step that gave it.
    pub access: Option<AccessId>,
}

impl<'py> ReadValue<'py> {
    pub fn root(found: Found<'py>, kind: DependencyKind) -> Self {
        Self { found, kind, is_reassigned: false, is_library_call: false, access: None }
    }

    pub fn value(&self) -> Option<&Object<'py>> {
        if let Found::Value(value) = &self.found { Some(value) } else { None }
    }

    /// The value, for picking one item or attribute of something else. `None` if code may replace it first.
    pub fn as_key(&self, sink: &mut Sink<'_, 'py>) -> Option<&Object<'py>> {
        let value = self.value().filter(|_| !self.is_reassigned)?;
        sink.deferred.accesses.note_key(self.access);
        Some(value)
    }
}

pub(super) struct EntryValues<'e, 'a, 'py> {
    pub reader: &'e mut Reader<'a, 'py>,
    pub sink: &'e mut Sink<'a, 'py>,
    pub analysis: &'e BytecodeAnalysis,
    pub scope: &'e Scope<'py>,
    pub ignored: &'e IgnoredReads,
    pub imports: &'e Imported<'py>,
    /// The names that the code only updates in place, as `count += 1` does. Which number they hold is left out.
    pub counters: &'e AHashSet<NameId>,
    /// Which of its imports to take for a variable that has several bindings.
    pub choice: Option<usize>,
}

type Answer<'py> = Result<ReadValue<'py>, Reason>;

fn counter<'py>() -> Found<'py> {
    Found::Note("counter".into())
}

impl<'py> EntryValues<'_, '_, 'py> {
    fn step(
        &mut self,
        read: &Read,
        base: &ReadValue<'py>,
        name: Option<&Object<'py>>,
        look: impl FnOnce(&mut Self, &Object<'py>) -> PyResult<Found<'py>>,
    ) -> PyResult<Answer<'py>> {
        let Some(object) = base.value().filter(|_| !self.ignored.has(read)) else {
            return Ok(Err(Reason::Local));
        };
        let found = look(self, object)?;
        if matches!(found, Found::NeedsWholeBase) {
            return Ok(Err(Reason::RunsCode));
        }
        // Whether such a library is loaded yet must not show in the key.
        let (owner, accesses) = (self.sink.node(), &mut self.sink.deferred.accesses);
        let access = (!base.is_library_call).then(|| accesses.note_read(owner, object, name, base.access));
        let is_reassigned =
            base.is_reassigned || read.reassigned || access.is_some_and(|it| accesses.may_be_rebound(it));
        Ok(Ok(ReadValue { found, is_reassigned, access, ..*base }))
    }

    fn is_counter(&self, read: &Read) -> bool {
        !self.counters.is_empty() && self.counters.contains(&read.name)
    }
}

impl<'py> Environment for EntryValues<'_, '_, 'py> {
    type Value = ReadValue<'py>;
    type Error = PyErr;

    fn outer(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        if self.ignored.has(read) {
            return Ok(Outcome::new(Kind::Global, Err(Reason::Local)));
        }
        let (name, may_be_free) =
            (self.analysis.identifier(self.reader.py, variable.name), variable.origin == Origin::Outer);
        let (subject, probe, kind) = match self.scope.cell(name).filter(|_| may_be_free) {
            Some((function, index)) => (function, Probe::Cell(index), DependencyKind::Closure),
            None => (self.scope.globals.as_any(), Probe::Entry(name.as_any()), DependencyKind::Global),
        };
        let (found, kind) = match self.is_counter(read) && self.reader.number(subject, probe) {
            true => (counter(), kind),
            false => lookup::variable(self.reader, self.sink, name, self.scope, may_be_free)?,
        };
        let (holder, name) = self.scope.holder_of(name, may_be_free)?;
        let (owner, accesses) = (self.sink.node(), &mut self.sink.deferred.accesses);
        let access = accesses.note_read(owner, &holder, name, None);
        let is_reassigned = read.reassigned || accesses.may_be_rebound(access);
        Ok(Outcome::new(
            Kind::Global,
            Ok(ReadValue { is_reassigned, access: Some(access), ..ReadValue::root(found, kind) }),
        ))
    }

    fn parameter(&mut self, read: &Read, variable: &Variable) -> PyResult<Outcome<Self::Value>> {
        let value = match &self.scope.first {
            Some((Some(first), value))
                if first == self.analysis.text(variable.name) && !self.ignored.has(read) =>
            {
                let root = ReadValue::root(Found::Value(value.clone()), DependencyKind::Parameter);
                Ok(ReadValue { is_reassigned: read.reassigned, ..root })
            }
            _ => Err(Reason::Argument),
        };
        Ok(Outcome::new(Kind::Parameter, value))
    }

    fn attribute(&mut self, read: &Read, base: &Self::Value, name: Symbol) -> PyResult<Answer<'py>> {
        let name = self.analysis.identifier(self.reader.py, name);
        self.step(read, base, Some(name), |this, object| {
            let is_counter = this.is_counter(read)
                && !object.is_instance_of::<PyType>()
                && lookup::stores_plainly(this.reader, object)
                && this.reader.number(object, Probe::Own(name));
            if is_counter {
                Ok(counter())
            } else {
                lookup::attribute_in_scope(this.reader, this.sink, object, name, this.scope)
            }
        })
    }

    fn item(&mut self, read: &Read, base: &Self::Value, key: &Self::Value) -> PyResult<Answer<'py>> {
        self.step(read, base, None, |this, object| {
            let Some(key) = key.as_key(this.sink) else { return Ok(Found::NeedsWholeBase) };
            let is_counter = this.is_counter(read)
                && object.is_exact_instance_of::<PyDict>()
                && lookup::is_plain_key(key)
                && this.reader.number(object, Probe::Entry(key));
            if is_counter { Ok(counter()) } else { lookup::item(this.reader, object, key) }
        })
    }

    fn literal(&mut self, literal: &Constant) -> PyResult<Self::Value> {
        Ok(ReadValue::root(Found::Value(literal.to_object(self.reader.py)?), DependencyKind::Global))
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
