//! Which of a function's reads become dependencies.

use ahash::{AHashMap, AHashSet};
use livescope_activity::{Origin, Read, ReadId, Step, Usage};
use livescope_bytecode::{Call, Callee};
use livescope_digest::NodeId;
use livescope_guard::Probe;
use livescope_live_values::{Outcomes, resolve};
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::stored_text;
use livescope_qual_names::{NameId, QualName};
use livescope_rules::calls::{self as call_rules, SpecialFunction};
use livescope_rules::{environment, memoized};
use livescope_runtime::code::Code;
use livescope_runtime::intern;
use pyo3::prelude::*;

use super::aliases::{AliasedNames, IgnoredReads};
use super::lookup::{self, Found};
use super::resolving::{EntryValues, ReadValue};
use super::uses::{self, Use};
use super::{BytecodeAnalysis, Scope, calls, env_vars, imports, in_text};
use crate::cpython::Object;
use crate::cpython::baselines::Baselines;
use crate::cpython::blind::Opaque;
use crate::cpython::deferred::patches;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};

/// One function's reads with their values.
pub(super) struct Resolved<'r, 'py> {
    pub analysis: &'r BytecodeAnalysis,
    pub code: &'r Code<'py>,
    pub scope: &'r Scope<'py>,
    pub names: &'r AliasedNames<'r>,
    ignored: &'r IgnoredReads,
    pub counters: &'r AHashSet<NameId>,
    pub outcomes: Outcomes<ReadValue<'py>>,
}

impl<'py> Resolved<'_, 'py> {
    pub fn value(&self, read: ReadId) -> Option<&Object<'py>> {
        self.outcomes[read].value.as_ref().ok()?.value()
    }

    pub fn is_ignored(&self, read: ReadId) -> bool {
        self.ignored.has(&self.analysis.reads[read])
    }

    pub fn name(&self, read: ReadId) -> QualName {
        self.names.qual_name(self.names.listed(read))
    }
}

/// The dependencies made so far, by their listed names and first equal reads.
type Dependencies = AHashMap<(NameId, ReadId), Option<NodeId>>;

pub(super) fn reads<'a, 'py>(
    reader: &mut Reader<'a, 'py>,
    sink: &mut Sink<'a, 'py>,
    analysis: &BytecodeAnalysis,
    code: &Code<'py>,
    scope: &Scope<'py>,
) -> PyResult<()> {
    let names = &AliasedNames::of(&analysis.reads);
    let ignored = &names.ignored(&reader.ignore, code, reader.options.ignored_parameters.is_none());
    let counters = &if reader.options.complete { AHashSet::new() } else { uses::counters(analysis) };
    let imports = &imports::imports(reader, sink, analysis, scope, ignored)?;
    let resolve_with = |reader: &mut Reader<'a, 'py>, sink: &mut Sink<'a, 'py>, choice| {
        let mut values = EntryValues { reader, sink, analysis, scope, ignored, imports, counters, choice };
        let outcomes = resolve(&analysis.reads, &mut values)?;
        PyResult::Ok(Resolved { analysis, code, scope, names, ignored, counters, outcomes })
    };
    let resolved = resolve_with(reader, sink, None)?;
    let is_frame_reader = |(id, read): (ReadId, &Read)| {
        read.same_as.is_none() && resolved.value(id).is_some_and(call_rules::looks_at_frame)
    };
    let sees_frame = in_text::note_calls(sink, &resolved)? || analysis.reads.iter().any(is_frame_reader);
    let mut dependencies = Dependencies::with_capacity(16);
    depend_on_reads(reader, sink, &resolved, sees_frame, &mut dependencies)?;
    depend_on_class_body_fallbacks(reader, sink, &resolved)?;
    note_stray_names(sink, &resolved);
    note_stores(sink, &resolved)?;
    note_written_results(&resolved)?;
    // A variable that may hold one of several libraries is tried with each.
    for choice in 0..imports.possible.values().map(Vec::len).max().unwrap_or(0) {
        let resolved = resolve_with(reader, sink, Some(choice))?;
        depend_on_reads(reader, sink, &resolved, sees_frame, &mut dependencies.clone())?;
    }
    sink.set_line(|| None);
    depend_on_unnamed_reads(reader, sink, scope, sees_frame)
}

/// `sees_frame` says whether the code can get at its locals without naming them.
fn depend_on_reads<'a, 'py>(
    reader: &mut Reader<'a, 'py>,
    sink: &mut Sink<'a, 'py>,
    resolved: &Resolved<'_, 'py>,
    sees_frame: bool,
    dependencies: &mut Dependencies,
) -> PyResult<()> {
    let (reads, names) = (&resolved.analysis.reads, resolved.names);
    let calls = calls::depend_on_calls(reader, sink, resolved)?;
    let uses = uses::uses(resolved, &calls, !reader.options.complete);
    let (mut first_lines, mut logs) = (None, AHashSet::new());
    for (id, read) in reads.iter() {
        let Ok(ReadValue { found, kind, is_library_call, .. }) = &resolved.outcomes[id].value else {
            continue;
        };
        let Use { is_whole, is_added_to, is_handed_on, has_method_call } = uses[id];
        let is_dependency = match found {
            _ if resolved.is_ignored(id) || calls.is_answered(id) => false,
            Found::Value(value) if *is_library_call => {
                read.usage == Usage::Called && is_special(reader, resolved, id, value)
            }
            _ if *is_library_call => false,
            Found::Value(log)
                if is_added_to && !is_whole && matches!(read.usage, Usage::Base | Usage::StoredInto) =>
            {
                if logs.insert((names.listed(id), names.first_equal(id))) {
                    sink.text(&livescope_runtime::class::name(&log.get_type()));
                    reader.one(log, Probe::Class);
                    reader.field(log, "default_factory");
                    let owner = sink.node();
                    sink.deferred.omissions.note_log(
                        owner,
                        resolved.name(id).to_string(),
                        *kind,
                        log.clone(),
                    );
                }
                false
            }
            Found::Value(value) if !is_whole => match read.usage {
                Usage::Base => false,
                Usage::Aliased => sees_frame,
                Usage::StoredInto => !lookup::stores_plainly(reader, value),
                _ => true,
            },
            _ => true,
        };
        if !is_dependency {
            continue;
        }
        let key = (names.listed(id), names.first_equal(id));
        let node = match dependencies.get(&key) {
            Some(&node) => node,
            None => {
                reader.py.check_signals()?;
                sink.set_line(|| first_lines.get_or_insert_with(|| names.first_lines()).get(&key.0).copied());
                let node = depend(reader, sink, &resolved.name(id), *kind, found, resolved.scope)?;
                *dependencies.entry(key).or_insert(node)
            }
        };
        if is_handed_on || read.usage == Usage::Aliased {
            sink.deferred.exposure.expose(node);
        } else if has_method_call {
            sink.deferred.exposure.expose_contents(node);
        }
    }
    Ok(())
}

/// Whether a function that is called from a library's module needs more in the key than the library's version.
fn is_special<'py>(
    reader: &mut Reader<'_, 'py>,
    resolved: &Resolved<'_, 'py>,
    read: ReadId,
    function: &Object<'py>,
) -> bool {
    let (analysis, reads) = (resolved.analysis, &resolved.analysis.reads);
    // The `f` of `module.f` or `from module import f as g`.
    let imported_name = match reads[read].step {
        Step::Variable(variable) => match reads[variable].origin {
            Origin::Import(index) => reads.imports()[index].member.map(|member| analysis.text(member)),
            _ => None,
        },
        step => analysis.last_name(step),
    };
    // As after `math.sin = math.cos`.
    let is_renamed = stored_text(function, "__name__").as_deref() != imported_name
        && reader.libraries.export(function, None).is_some();
    is_renamed
        || patches::is_replacement(reader, function)
        || SpecialFunction::of(function).is_some_and(SpecialFunction::reaches_by_name)
        || environment::is_standard_variable_reader(function)
}

/// While a variable of a class's body is unbound, the global of that name is read instead.
fn depend_on_class_body_fallbacks<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    resolved: &Resolved<'_, 'py>,
) -> PyResult<()> {
    let (reads, mut met) = (&resolved.analysis.reads, AHashSet::new());
    for (id, read) in reads.iter() {
        if let Step::Variable(variable) = read.step
            && let variable = &reads[variable]
            && variable.in_class_body
            && !matches!(variable.origin, Origin::Global | Origin::Outer)
            && !resolved.is_ignored(id)
            && met.insert(read.name)
        {
            let name = resolved.analysis.identifier(reader.py, variable.name);
            let (found, kind) = lookup::variable(reader, sink, name, resolved.scope, false)?;
            sink.set_line(|| Some(read.position.line).filter(|&line| line > 0));
            let node = depend(reader, sink, &reads.qual_name(id), kind, &found, resolved.scope)?;
            sink.deferred.exposure.expose(node);
        }
    }
    Ok(())
}

/// Notes the attributes that are read where the resolver could not follow.
fn note_stray_names(sink: &mut Sink<'_, '_>, resolved: &Resolved<'_, '_>) {
    let (analysis, reads) = (resolved.analysis, &resolved.analysis.reads);
    for (id, read) in reads.iter().filter(|&(id, _)| resolved.outcomes[id].value.is_err()) {
        let Step::Attribute { base, name } = read.step else { continue };
        match (analysis.last_name(reads[base].step), analysis.text(name)) {
            _ if resolved.is_ignored(id) => {}
            // Only a class can be meant, so functions keep their titles out of the key.
            (Some("__class__"), title @ ("__doc__" | "__module__" | "__qualname__")) => {
                note_stray_name(sink, &format!("__class__.{title}"), false);
            }
            (_, name) => note_stray_name(sink, name, read.usage == Usage::Escapes),
        }
    }
    let sees_memory_order = |call: &Call| {
        let name = match call.callee {
            Callee::Read(read) => analysis.last_name(reads[read].step),
            Callee::Method(name) => Some(analysis.text(name)),
            _ => None,
        };
        let count = if call.is_starred { usize::MAX } else { call.arguments.len() };
        name.is_some_and(|name| call_rules::sees_memory_order(name, count))
            || call.keywords.iter().any(|&(keyword, _)| analysis.text(keyword) == "order")
    };
    let calls_vars = |call: &Call| matches!(call.callee, Callee::Read(read) if analysis.last_name(reads[read].step) == Some("vars"));
    if analysis.details.calls.iter().any(calls_vars) {
        sink.deferred.omissions.note_stray_name("__dict__", false);
    }
    if analysis.details.calls.iter().any(sees_memory_order) {
        note_stray_name(sink, "strides", false);
    }
    for &name in &analysis.details.attributes {
        let is_called = |call: &Call| call.callee == Callee::Method(name);
        note_stray_name(sink, analysis.text(name), !analysis.details.calls.iter().any(is_called));
    }
}

pub(super) fn note_stray_name(sink: &mut Sink<'_, '_>, name: &str, is_handed_on: bool) {
    if call_rules::reaches_unnamed(name) {
        sink.cannot_see(Opaque::new(format!("what {name} reaches")));
    }
    sink.deferred.omissions.note_stray_name(name, is_handed_on);
}

/// Notes the objects that the code stores into, and the outer variables that it rebinds.
fn note_stores<'py>(sink: &mut Sink<'_, 'py>, resolved: &Resolved<'_, 'py>) -> PyResult<()> {
    let (analysis, owner) = (resolved.analysis, sink.node());
    for &id in &analysis.details.stored {
        // The left side of `+=` is keyed whole, so it is known to be written if it is mutable.
        if let Ok(ReadValue { found: Found::Value(value), is_library_call: false, .. }) =
            &resolved.outcomes[id].value
            && analysis.reads[id].usage == Usage::StoredInto
        {
            sink.deferred.accesses.note_store(owner, value, None);
        }
    }
    for variable in &analysis.details.rebound {
        let name = analysis.identifier(resolved.scope.globals.py(), variable.name);
        let (holder, name) = resolved.scope.holder_of(name, variable.is_free)?;
        sink.deferred.accesses.note_store(owner, &holder, name);
    }
    Ok(())
}

/// Notes each `lru_cache` whose result the code changes, as in `rows = load(); rows.sort()`.
fn note_written_results(resolved: &Resolved<'_, '_>) -> PyResult<()> {
    let (analysis, reads) = (resolved.analysis, &resolved.analysis.reads);
    let mut written = analysis.details.stored.clone();
    for call in &analysis.details.calls {
        if let Callee::Read(method) = call.callee
            && let Step::Attribute { base, name } = reads[method].step
            && resolved.outcomes[method].value.is_err()
            && (memoized::changes_receiver(analysis.text(name))
                || call.keywords.iter().any(|&(keyword, _)| analysis.text(keyword) == "inplace"))
        {
            written.push(base);
        }
    }
    for read in written {
        let root = std::iter::successors(Some(read), |&read| reads[read].step.base()).last().unwrap_or(read);
        if let Step::Variable(variable) = reads[root].step
            && let Origin::Instance(callee) = reads[variable].origin
            && let Some(wrapper) = resolved.value(callee).filter(|it| memoized::is_wrapper(it))
        {
            Baselines::of(wrapper)?.note_write();
        }
    }
    Ok(())
}

/// What `super()`, `locals()` or `*args` gets at without naming it.
fn depend_on_unnamed_reads<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    scope: &Scope<'py>,
    sees_frame: bool,
) -> PyResult<()> {
    if let Some((name, first)) = scope.first.as_ref().filter(|(name, _)| sees_frame || name.is_none()) {
        let name = QualName::symbol(name.as_deref().unwrap_or("self"));
        depend(reader, sink, &name, DependencyKind::Parameter, &Found::Value(first.clone()), scope)?;
    }
    if sees_frame
        && let Some((function, index)) = scope.cell(intern!(reader.py, "__class__"))
        && let Some(class) = reader.one(function, Probe::Cell(index))
    {
        depend(
            reader,
            sink,
            &QualName::symbol("__class__"),
            DependencyKind::Closure,
            &Found::Value(class),
            scope,
        )?;
    }
    Ok(())
}

/// Makes what a step has found a dependency, unless it is ignored.
pub(super) fn depend<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    name: &QualName,
    kind: DependencyKind,
    found: &Found<'py>,
    scope: &Scope<'py>,
) -> PyResult<Option<NodeId>> {
    let is_ignorable = kind != DependencyKind::Parameter || reader.options.ignored_parameters.is_none();
    let Some(mut task) = found.task().filter(|_| !(is_ignorable && reader.ignore.has(name))) else {
        return Ok(None);
    };
    if let Task::Value(value) = &task {
        if environment::is_settings_base(value) {
            env_vars::depend_on_all(reader, sink)?;
        }
        reader.ignore.attributes_under(name, value);
        if scope.is_described_object(value) {
            task = Task::State(value.clone());
        }
    }
    sink.depend(name.to_string(), kind, task)
}
