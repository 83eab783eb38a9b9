//! Calls that only fetch one item or attribute.
//!
//! ```python
//! TABLE.get("n"), "n" in TABLE           # count as TABLE["n"] does
//! getattr(cfg, "n", 0), hasattr(cfg, K)  # count as cfg.n does, if K is "n"
//! os.getenv("N"), "N" in os.environ      # count as os.environ["N"] does
//! ```
//!
//! Such a *look-up* has a *holder* and a *key*. If the key is known and the step runs no code, what it finds is
//! the dependency. The reads through which the holder would count whole are then *answered*, and do not count.

use ahash::AHashSet;
use livescope_activity::{ReadId, Step, Usage};
use livescope_bytecode::{Argument, Call, Callee};
use livescope_live_values::Outcomes;
use livescope_qual_names::QualName;
use livescope_runtime::class;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString};

use super::CodeContext;
use super::environment::ReadValue;
use super::lookup::{LookedUp, is_plain_key};
use super::reads::ReadCounter;
use crate::DependencyKind;
use crate::cpython::guard::Probe;
use crate::cpython::walk::known::{self, LookUpFunction};
use crate::cpython::walk::values::layout::Contents;
use crate::cpython::walk::variables::environ_name;
use crate::cpython::walk::{Object, Task, Walk};

/// One function's reads and their values, while its calls are gone through.
pub(super) struct Calls<'c, 'py> {
    pub outcomes: &'c Outcomes<ReadValue<'py>>,
    pub counter: &'c ReadCounter<'c>,
    pub context: &'c CodeContext<'py>,
    answered: AHashSet<ReadId>,
    /// The names of the look-ups that have been counted, each with the first read of its holder.
    counted: AHashSet<(QualName, Option<ReadId>)>,
}

impl<'py> Calls<'_, 'py> {
    pub fn value(&self, read: ReadId) -> Option<&Object<'py>> {
        match &self.outcomes[read].value {
            Ok(ReadValue { found: LookedUp::Value(value), .. }) => Some(value),
            _ => None,
        }
    }

    fn name(&self, read: ReadId) -> QualName {
        self.counter.names.qual_name(self.counter.names.listed(read))
    }

    /// The argument at this place, or with this name.
    fn argument(&self, call: &Call, place: usize, name: &str) -> Option<Argument> {
        let symbols = self.counter.analysis.reads().symbols();
        let by_name = || call.keywords.iter().find(|(keyword, _)| &symbols[*keyword] == name);
        call.arguments.get(place).copied().or_else(|| Some(by_name()?.1))
    }
}

/// A key's value, and how it is written.
struct LookUpKey<'py> {
    value: Object<'py>,
    written: QualName,
}

impl<'py> Walk<'_, 'py> {
    /// Counts what the look-ups find, and gives the reads that they answer.
    pub(super) fn look_ups(
        &mut self,
        outcomes: &Outcomes<ReadValue<'py>>,
        counter: &ReadCounter<'_>,
        context: &CodeContext<'py>,
    ) -> PyResult<AHashSet<ReadId>> {
        let mut calls =
            Calls { outcomes, counter, context, answered: AHashSet::new(), counted: AHashSet::new() };
        let details = counter.analysis.details();
        for call in &details.calls {
            self.py.check_signals()?;
            self.settings_options(call, &calls)?;
            if let Callee::Read(callee) = call.callee
                && !counter.ignored.has(&counter.analysis.reads()[callee])
            {
                self.look_up_by_call(call, callee, &mut calls)?;
            }
        }
        for membership in &details.memberships {
            if self.item_look_up(membership.container, "__contains__", membership.key, &mut calls)? {
                calls.answered.insert(membership.container);
            }
        }
        Ok(calls.answered)
    }

    fn look_up_by_call(&mut self, call: &Call, callee: ReadId, calls: &mut Calls<'_, 'py>) -> PyResult<()> {
        let reads = calls.counter.analysis.reads();
        let Some(function) = calls.value(callee).cloned() else {
            if let (Step::Attribute { base, name }, Some(key)) =
                (reads[callee].step, calls.argument(call, 0, "key"))
                && let method @ ("get" | "pop" | "setdefault") = &reads.symbols()[name]
                && reads[base].usage == Usage::Base
                && self.item_look_up(base, method, key, calls)?
            {
                calls.answered.insert(callee);
            }
            return Ok(());
        };
        let answered = match (known::look_up_function(&function), &call.arguments[..]) {
            (Some(LookUpFunction::Variable), _) => self.variable_look_up(call, calls)?.then_some(callee),
            (Some(LookUpFunction::Attribute), &[holder, key, ..]) => {
                self.attribute_look_up(holder, key, calls)?
            }
            (_, &[Argument::Read(first), ..]) if calls.context.is_describer => {
                self.describer_helper(&function, first, calls).then_some(first)
            }
            _ => None,
        };
        calls.answered.extend(answered);
        Ok(())
    }

    fn key_of(&mut self, argument: Argument, calls: &Calls<'_, 'py>) -> PyResult<Option<LookUpKey<'py>>> {
        Ok(match argument {
            Argument::Literal(literal) => {
                let constant = calls.counter.analysis.reads().names().literal(literal);
                Some(LookUpKey {
                    value: constant.to_object(self.py)?,
                    written: QualName::literal(constant.clone()),
                })
            }
            Argument::Read(read) => {
                let value = calls.outcomes[read].value.as_ref().ok().and_then(|value| value.as_key(self));
                value.map(|value| LookUpKey { value: value.clone(), written: calls.name(read) })
            }
            _ => None,
        })
    }

    /// `os.getenv(key)`
    fn variable_look_up(&mut self, call: &Call, calls: &mut Calls<'_, 'py>) -> PyResult<bool> {
        let key = calls.argument(call, 0, "key").map(|key| self.key_of(key, calls)).transpose()?.flatten();
        let (Some(key), Some(environ)) = (key, self.environ()) else { return Ok(false) };
        let holder = ReadValue::root(LookedUp::Value(environ.clone()), DependencyKind::Global);
        let name = environ_name().item(key.written);
        self.count_look_up(name, (None, &holder), None, calls, |walk| walk.item(&environ, &key.value))
    }

    /// `holder.get(key)` or `key in holder`
    fn item_look_up(
        &mut self,
        read: ReadId,
        method: &str,
        key: Argument,
        calls: &mut Calls<'_, 'py>,
    ) -> PyResult<bool> {
        let outcomes = calls.outcomes;
        let Ok(holder @ ReadValue { found: LookedUp::Value(mapping), .. }) = &outcomes[read].value else {
            return Ok(false);
        };
        let is_environ = self.layout(&class::of(mapping)).contents == Contents::Environment;
        let only_reads = matches!(method, "get" | "__contains__");
        if !(is_environ || only_reads && self.has_method_of_dict(mapping, method)) {
            return Ok(false);
        }
        let Some(key) = self.key_of(key, calls)?.filter(|key| is_plain_key(&key.value)) else {
            return Ok(false);
        };
        let name = calls.name(read).item(key.written);
        self.count_look_up(name, (Some(read), holder), None, calls, |walk| match is_environ {
            true => walk.item(mapping, &key.value),
            false => Ok(LookedUp::of(walk.guard.one(mapping, Probe::Entry(&key.value)))),
        })
    }

    /// Whether it is a dictionary that has not replaced this method, as a `defaultdict` has not.
    fn has_method_of_dict(&mut self, object: &Object<'py>, method: &str) -> bool {
        let name = PyString::intern(self.py, method);
        object.is_instance_of::<PyDict>()
            && (self.guard.one(object, Probe::Class))
                .and_then(|class| self.guard.one(&class, Probe::Member(&name)))
                .zip(class::member(&self.py.get_type::<PyDict>(), &name))
                .is_some_and(|(own, standard)| own.is(standard))
    }

    /// `getattr(holder, key)`. Gives the holder's read if it is answered.
    fn attribute_look_up(
        &mut self,
        holder: Argument,
        key: Argument,
        calls: &mut Calls<'_, 'py>,
    ) -> PyResult<Option<ReadId>> {
        let Some(key) = self.key_of(key, calls)? else { return Ok(None) };
        let Some(text) = key.value.cast_exact::<PyString>().ok().and_then(|it| it.to_str().ok()) else {
            return Ok(None);
        };
        let (outcomes, attribute) = (calls.outcomes, PyString::intern(self.py, text));
        if let Argument::Read(read) = holder
            && let Ok(holder @ ReadValue { found: LookedUp::Value(object), .. }) = &outcomes[read].value
        {
            let mut name = calls.name(read).attribute(text);
            // A manifest does not show the text that a variable holds.
            if key.written.root().is_some() && !self.is_ignored(&name) {
                name = QualName::symbol(&format!("getattr({}, {})", calls.name(read), key.written));
            }
            let is_describer = calls.context.is_describer;
            let look = |walk: &mut Self| walk.attribute_for_code(object, &attribute, is_describer);
            if self.count_look_up(name, (Some(read), holder), Some(&attribute), calls, look)? {
                return Ok(Some(read));
            }
        }
        self.note_stray_name(text);
        Ok(None)
    }

    /// Takes the step and makes it a dependency. False if that would run code.
    fn count_look_up(
        &mut self,
        name: QualName,
        (read, holder): (Option<ReadId>, &ReadValue<'py>),
        attribute: Option<&Object<'py>>,
        calls: &mut Calls<'_, 'py>,
        look: impl FnOnce(&mut Self) -> PyResult<LookedUp<'py>>,
    ) -> PyResult<bool> {
        let identity = (name, read.map(|read| calls.counter.names.first_equal(read)));
        if self.is_ignored(&identity.0) || calls.counted.contains(&identity) {
            return Ok(true);
        }
        let found = look(self)?;
        if matches!(found, LookedUp::NeedsWhole) {
            return Ok(false);
        }
        if let LookedUp::Value(object) = &holder.found {
            self.note_read(object, attribute, holder.access);
        }
        self.depend_on_found(&identity.0, holder.kind, &found, calls.context)?;
        calls.counted.insert(identity);
        Ok(true)
    }

    /// A describer hands its object to `function`. True if the guard follows it there, and need not watch it all.
    fn describer_helper(&mut self, function: &Object<'py>, argument: ReadId, calls: &Calls<'_, 'py>) -> bool {
        let subject = calls.context.first.as_ref().map(|(_, subject)| subject);
        let Some(subject) = subject.filter(|it| calls.value(argument).is_some_and(|value| value.is(it)))
        else {
            return false;
        };
        match function.cast::<PyFunction>() {
            Ok(function) => self.watch(Task::Describer(function.clone(), subject.clone())),
            Err(_) => return known::look_up_function(function) == Some(LookUpFunction::Class),
        }
        true
    }

    /// `Settings(_env_prefix="APP_")` reads other sources than its class names.
    fn settings_options(&mut self, call: &Call, calls: &Calls<'_, 'py>) -> PyResult<()> {
        let reads = calls.counter.analysis.reads();
        for &(keyword, value) in &call.keywords {
            let keyword = &reads.symbols()[keyword];
            if known::renames_variables(keyword) {
                self.depend_on_environment()?;
            } else if known::names_settings_source(keyword)
                && self.key_of(value, calls)?.is_none_or(|it| !it.value.is_none())
            {
                self.opaque(format!("what the option {keyword} names"));
            }
        }
        Ok(())
    }
}
