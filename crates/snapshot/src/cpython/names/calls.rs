//! Calls that only fetch one item, attribute or module.
//!
//! ```python
//! TABLE.get("n"), "n" in TABLE           # keyed as TABLE["n"] is
//! getattr(cfg, "n", 0), hasattr(cfg, K)  # keyed as cfg.n is, if K is "n"
//! os.getenv("N"), "N" in os.environ      # keyed as os.environ["N"] is
//! importlib.import_module("json")        # keyed as an import is
//! ```
//!
//! Such a *look-up* has a *holder* and a *key*. If the key is known and the step runs no code, what it finds is the
//! dependency. The reads through which the holder would be keyed whole are then *answered*, and are left out.

use ahash::AHashSet;
use livescope_activity::{ReadId, Step, Usage};
use livescope_bytecode::{Argument, Call, Callee};
use livescope_guard::Probe;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::text;
use livescope_qual_names::QualName;
use livescope_rules::calls::SpecialFunction;
use livescope_rules::{InstanceKind, environment, generated};
use livescope_runtime::{class, dict, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString};

use super::lookup::{self, Found};
use super::reads::{Resolved, depend, note_stray_name};
use super::resolving::ReadValue;
use super::{env_vars, imports};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};

#[derive(Default)]
pub(super) struct CallFindings {
    answered: AHashSet<ReadId>,
    /// The arguments of `isinstance` and the like.
    tested: AHashSet<ReadId>,
    /// The names of the look-ups that are dependencies, each with the first read of its holder.
    keyed: AHashSet<(QualName, Option<ReadId>)>,
}

impl CallFindings {
    pub fn is_answered(&self, read: ReadId) -> bool {
        !self.answered.is_empty() && self.answered.contains(&read)
    }

    pub fn is_only_tested(&self, read: ReadId) -> bool {
        !self.tested.is_empty() && self.tested.contains(&read)
    }
}

/// Goes through one function's calls.
struct Calls<'c, 'a, 'py> {
    reader: &'c mut Reader<'a, 'py>,
    sink: &'c mut Sink<'a, 'py>,
    resolved: &'c Resolved<'c, 'py>,
    findings: CallFindings,
}

/// An argument's value, and how it is written.
struct KnownArgument<'py> {
    value: Object<'py>,
    written: QualName,
}

/// Makes what the look-ups find dependencies.
pub(super) fn depend_on_calls<'a, 'py>(
    reader: &mut Reader<'a, 'py>,
    sink: &mut Sink<'a, 'py>,
    resolved: &Resolved<'_, 'py>,
) -> PyResult<CallFindings> {
    let mut calls = Calls { reader, sink, resolved, findings: CallFindings::default() };
    for call in &resolved.analysis.details.calls {
        calls.reader.py.check_signals()?;
        calls.settings_options(call)?;
        if let Callee::Read(callee) = call.callee
            && !resolved.is_ignored(callee)
        {
            let answered = calls.call(call, callee)?;
            calls.findings.answered.extend(answered);
        }
    }
    for test in &resolved.analysis.details.memberships {
        if calls.item(test.container, "__contains__", test.key)? {
            calls.findings.answered.insert(test.container);
        }
    }
    Ok(calls.findings)
}

impl<'py> Calls<'_, '_, 'py> {
    /// Gives the read that the call answers.
    fn call(&mut self, call: &Call, callee: ReadId) -> PyResult<Option<ReadId>> {
        let (resolved, reads) = (self.resolved, &self.resolved.analysis.reads);
        let Some(function) = resolved.value(callee) else {
            if let (Step::Attribute { base, name }, Some(key)) =
                (reads[callee].step, self.argument(call, 0, "key"))
                && let method @ ("get" | "pop" | "setdefault") = resolved.analysis.text(name)
                && reads[base].usage == Usage::Base
            {
                return Ok(self.item(base, method, key)?.then_some(callee));
            }
            return Ok(None);
        };
        let is_only_called = reads[callee].usage == Usage::Called;
        Ok(match (SpecialFunction::of(function), &call.arguments[..]) {
            (Some(SpecialFunction::Getenv), _) => self.getenv(call)?.then_some(callee),
            (Some(SpecialFunction::Getattr), &[holder, key, ..]) => self.getattr(holder, key)?,
            (Some(SpecialFunction::Globals), _) if is_only_called => self.globals().map(|()| Some(callee))?,
            (Some(SpecialFunction::ImportModule), _) if is_only_called => {
                self.import_module(call)?.then_some(callee)
            }
            (special, &[Argument::Read(first), ..])
                if resolved.value(first).is_some_and(|it| resolved.scope.is_described_object(it)) =>
            {
                // The guard follows the object into a helper, and so need not watch all of it.
                let helper = function.cast::<PyFunction>().ok().zip(resolved.value(first));
                if let Some((helper, object)) = helper {
                    self.sink.watch(Task::Describer(helper.clone(), object.clone()));
                }
                (helper.is_some() || special == Some(SpecialFunction::TypeTest)).then_some(first)
            }
            // `type(x)` gives the class away, where the tests with two arguments give only a truth value.
            (Some(SpecialFunction::TypeTest), arguments @ [_, _]) => {
                let reads = arguments
                    .iter()
                    .filter_map(|it| if let Argument::Read(read) = it { Some(*read) } else { None });
                self.findings.tested.extend(reads);
                None
            }
            _ => None,
        })
    }

    /// The argument at this position, or with this name.
    fn argument(&self, call: &Call, position: usize, name: &str) -> Option<Argument> {
        let by_name =
            || call.keywords.iter().find(|(keyword, _)| self.resolved.analysis.text(*keyword) == name);
        call.arguments.get(position).copied().or_else(|| Some(by_name()?.1))
    }

    fn known(&mut self, argument: Option<Argument>) -> PyResult<Option<KnownArgument<'py>>> {
        Ok(match argument {
            Some(Argument::Literal(literal)) => {
                let constant = self.resolved.analysis.reads.names().literal(literal);
                Some(KnownArgument {
                    value: constant.to_object(self.reader.py)?,
                    written: QualName::literal(constant.clone()),
                })
            }
            Some(Argument::Read(read)) => {
                let value = self.resolved.outcomes[read]
                    .value
                    .as_ref()
                    .ok()
                    .and_then(|value| value.as_key(self.sink));
                value.map(|value| KnownArgument { value: value.clone(), written: self.resolved.name(read) })
            }
            _ => None,
        })
    }

    /// `os.getenv(key)`
    fn getenv(&mut self, call: &Call) -> PyResult<bool> {
        let (Some(key), Some(environ)) =
            (self.known(self.argument(call, 0, "key"))?, env_vars::environ(self.reader))
        else {
            return Ok(false);
        };
        let holder = ReadValue::root(Found::Value(environ.clone()), DependencyKind::Global);
        let name = env_vars::environ_name().item(key.written);
        self.look_up(name, (None, &holder), None, |this| lookup::item(this.reader, &environ, &key.value))
    }

    /// `globals()`, from which the code may take anything.
    fn globals(&mut self) -> PyResult<()> {
        let name = QualName::symbol("globals");
        if !generated::calls_globals_for_annotations(self.resolved.code)
            && self.findings.keyed.insert((name, None))
        {
            let globals = Task::Globals(self.resolved.scope.globals.clone());
            let node = self.sink.depend("globals()".into(), DependencyKind::Global, globals)?;
            self.sink.deferred.exposure.expose(node);
            self.library_data_in_globals()?;
        }
        Ok(())
    }

    /// `globals()[name].sep`, where the global may be a library's module, which is keyed only by its version.
    fn library_data_in_globals(&mut self) -> PyResult<()> {
        let (analysis, scope) = (self.resolved.analysis, self.resolved.scope);
        let mut attributes = analysis.details.attributes.clone();
        for (id, read) in analysis.reads.iter() {
            if let Step::Attribute { name, .. } = read.step
                && self.resolved.outcomes[id].value.is_err()
                && !attributes.contains(&name)
            {
                attributes.push(name);
            }
        }
        for (name, module) in dict::entries(&scope.globals) {
            let Some(name) = text(&name).filter(|_| self.reader.library_module(&module).is_some()) else {
                continue;
            };
            for &attribute in &attributes {
                let identifier = analysis.identifier(self.reader.py, attribute);
                let found = self.reader.one(&module, Probe::Own(identifier));
                if let Some(data) = found.filter(|it| !it.is_callable() && !name.starts_with("__")) {
                    let name = QualName::symbol(&name).attribute(analysis.text(attribute));
                    depend(
                        self.reader,
                        self.sink,
                        &name,
                        DependencyKind::Global,
                        &Found::Value(data),
                        scope,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// `import_module(name)`. False if it is opaque.
    fn import_module(&mut self, call: &Call) -> PyResult<bool> {
        let py = self.reader.py;
        let name = self
            .known(self.argument(call, 0, "name"))?
            .filter(|name| name.value.is_exact_instance_of::<PyString>());
        let Some(name) = name else { return Ok(self.reader.options.observed) };
        let package = self.known(self.argument(call, 1, "package"))?.map(|package| package.value);
        let absolute = py.import("importlib.util")?.call_method1("resolve_name", (&name.value, package));
        let Some(module) = unless_raised(py, absolute)?.as_ref().and_then(text) else {
            return Ok(self.reader.options.observed);
        };
        let listed = QualName::symbol(&format!("import_module({})", name.written));
        if self.findings.keyed.insert((listed.clone(), None)) && !self.reader.ignore.has_listed(&module) {
            let found = imports::import_whole(self.reader, self.sink, &module)?;
            let node =
                depend(self.reader, self.sink, &listed, DependencyKind::Import, &found, self.resolved.scope)?;
            self.sink.deferred.exposure.expose(node);
        }
        Ok(true)
    }

    /// `holder.get(key)` or `key in holder`
    fn item(&mut self, read: ReadId, method: &str, key: Argument) -> PyResult<bool> {
        let resolved = self.resolved;
        let Ok(holder @ ReadValue { found: Found::Value(mapping), .. }) = &resolved.outcomes[read].value
        else {
            return Ok(false);
        };
        let is_environ = self.reader.layout(&class::of(mapping)).kind == InstanceKind::Environment;
        let only_reads = matches!(method, "get" | "__contains__");
        if !(is_environ || only_reads && self.has_method_of_dict(mapping, method)) {
            return Ok(false);
        }
        let Some(key) = self.known(Some(key))?.filter(|key| lookup::is_plain_key(&key.value)) else {
            return Ok(false);
        };
        self.look_up(resolved.name(read).item(key.written), (Some(read), holder), None, |this| {
            match is_environ {
                true => lookup::item(this.reader, mapping, &key.value),
                false => Ok(Found::of(this.reader.one(mapping, Probe::Entry(&key.value)))),
            }
        })
    }

    /// Whether it is a dictionary that has not replaced this method, as a `defaultdict` has not.
    fn has_method_of_dict(&mut self, object: &Object<'py>, method: &str) -> bool {
        let py = self.reader.py;
        let class = self.reader.one(object, Probe::Class).filter(|_| object.is_instance_of::<PyDict>());
        let own = class.and_then(|class| self.reader.member(&class, method));
        own.zip(class::member(&py.get_type::<PyDict>(), &PyString::intern(py, method)))
            .is_some_and(|(own, standard)| own.is(standard))
    }

    /// `getattr(holder, key)`. Gives the holder's read if it is answered.
    fn getattr(&mut self, holder: Argument, key: Argument) -> PyResult<Option<ReadId>> {
        let Some(key) = self.known(Some(key))? else { return Ok(None) };
        let Some(text) = key.value.cast_exact::<PyString>().ok().and_then(|it| it.to_str().ok()) else {
            return Ok(None);
        };
        let (resolved, attribute) = (self.resolved, PyString::intern(self.reader.py, text));
        if let Argument::Read(read) = holder
            && let Ok(holder @ ReadValue { found: Found::Value(object), .. }) = &resolved.outcomes[read].value
        {
            let mut name = resolved.name(read).attribute(text);
            // A manifest does not show the text that a variable holds.
            if key.written.root().is_some() && !self.reader.ignore.has(&name) {
                name = QualName::symbol(&format!("getattr({}, {})", resolved.name(read), key.written));
            }
            let look = |this: &mut Self| {
                lookup::attribute_in_scope(this.reader, this.sink, object, &attribute, resolved.scope)
            };
            if self.look_up(name, (Some(read), holder), Some(&attribute), look)? {
                return Ok(Some(read));
            }
        }
        note_stray_name(self.sink, text, true);
        Ok(None)
    }

    /// Takes the step and makes it a dependency. False if that would run code.
    fn look_up(
        &mut self,
        name: QualName,
        (read, holder): (Option<ReadId>, &ReadValue<'py>),
        attribute: Option<&Object<'py>>,
        look: impl FnOnce(&mut Self) -> PyResult<Found<'py>>,
    ) -> PyResult<bool> {
        let identity = (name, read.map(|read| self.resolved.names.first_equal(read)));
        if self.reader.ignore.has(&identity.0) || self.findings.keyed.contains(&identity) {
            return Ok(true);
        }
        let found = look(self)?;
        if matches!(found, Found::NeedsWholeBase) {
            return Ok(false);
        }
        if let Some(object) = holder.value() {
            let owner = self.sink.node();
            self.sink.deferred.accesses.note_read(owner, object, attribute, holder.access);
        }
        let node = depend(self.reader, self.sink, &identity.0, holder.kind, &found, self.resolved.scope)?;
        self.sink.deferred.exposure.expose(node);
        self.findings.keyed.insert(identity);
        Ok(true)
    }

    /// `Settings(_env_prefix="APP_")` reads other sources than its class names.
    fn settings_options(&mut self, call: &Call) -> PyResult<()> {
        for &(keyword, value) in &call.keywords {
            let keyword = self.resolved.analysis.text(keyword);
            if environment::renames_variables(keyword) {
                env_vars::depend_on_all(self.reader, self.sink)?;
            } else if environment::names_settings_source(keyword)
                && self.known(Some(value))?.is_none_or(|it| !it.value.is_none())
            {
                self.sink.cannot_see(Opaque::new(format!("what the option {keyword} names")));
            }
        }
        Ok(())
    }
}
