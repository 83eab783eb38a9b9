//! Imports inside a function.

use ahash::{AHashMap, AHashSet};
use livescope_activity::{Import, Origin, ReadId, Reads, Step, Usage};
use livescope_live_values::cpython::absolute_name;
use livescope_manifest::DependencyKind;
use livescope_qual_names::QualName;
use livescope_syntax::Symbol;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::aliases::IgnoredReads;
use super::lookup::{self, Found};
use super::reads::depend;
use super::resolving::ReadValue;
use super::{BytecodeAnalysis, Scope};
use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::Sink;

/// What a function's imports bind.
#[derive(Default)]
pub(super) struct Imported<'py> {
    /// Those that are their variable's one binding.
    pub followed: AHashMap<*const Import, ReadValue<'py>>,
    /// The libraries that each other variable may hold, as after `try: import lib` and `except: lib = None`.
    pub possible: AHashMap<Symbol, Vec<ReadValue<'py>>>,
}

/// Each costs a pass over the function's reads. Further ones are keyed as values that are passed around.
const MAX_LIBRARIES_TRIED: usize = 4;

fn failed<'py>() -> Found<'py> {
    Found::Note("failed import".into())
}

/// What a function does with a variable.
#[derive(Clone, Copy)]
struct Uses {
    /// One of its reads.
    read: ReadId,
    /// Whether it is used other than as `variable(...)`.
    is_more_than_called: bool,
    /// Whether it is used other than as `variable.member(...)`.
    is_more_than_a_namespace: bool,
}

/// A variable that has one binding is known by that import, and any other by its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Binding {
    Import(usize),
    Named(Symbol),
}

fn uses(reads: &Reads) -> AHashMap<Binding, Uses> {
    let mut all = AHashMap::new();
    for (id, read) in reads.iter() {
        let root = read.step.base().unwrap_or(id);
        let Step::Variable(variable) = reads[root].step else { continue };
        let binding = match reads[variable].origin {
            Origin::Import(index) => Binding::Import(index),
            _ => Binding::Named(reads[variable].name),
        };
        let unused = Uses { read: root, is_more_than_called: false, is_more_than_a_namespace: false };
        let uses = all.entry(binding).or_insert(unused);
        uses.is_more_than_called |= root != id || read.usage != Usage::Called;
        uses.is_more_than_a_namespace |= read.usage != if root == id { Usage::Base } else { Usage::Called };
    }
    all
}

/// Carries out the imports, as far as the key needs them. One that the resolver does not follow is keyed whole.
pub(super) fn imports<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    analysis: &BytecodeAnalysis,
    scope: &Scope<'py>,
    ignored: &IgnoredReads,
) -> PyResult<Imported<'py>> {
    let (reads, mut bound, mut met) = (&analysis.reads, Imported::default(), AHashSet::new());
    let all_uses = if reads.imports().is_empty() { AHashMap::new() } else { uses(reads) };
    for (index, import) in reads.imports().iter().enumerate() {
        let followed = all_uses.get(&Binding::Import(index));
        let uses = followed.or_else(|| all_uses.get(&Binding::Named(import.variable?)));
        let is_kept = |name: &QualName| {
            uses.map_or_else(|| !reader.ignore.has(name), |it| !ignored.has(&reads[it.read]))
        };
        let Some(name) = listed_name(import, analysis).filter(is_kept) else { continue };
        let member = import.member.map(|member| analysis.identifier(reader.py, member));
        let module = absolute_name(import, &scope.globals)?;
        let library =
            module.as_ref().map(|module| reader.libraries.of_importable(module)).transpose()?.flatten();
        if let Some(module) = module.as_ref().filter(|_| library.is_some()) {
            sink.deferred.libraries.note_module(module, false);
            sink.deferred.libraries.note_name(
                &import.member.map_or(module.clone(), |it| format!("{module}.{}", analysis.text(it))),
            );
        }
        // A variable with several bindings, of which this library is one.
        let variable = import.variable.filter(|_| followed.is_none() && library.is_some() && uses.is_some());
        if !met.insert((variable, name.clone(), module.clone())) && variable.is_some() {
            continue;
        }
        let is_possible =
            variable.is_some_and(|it| bound.possible.get(&it).map_or(0, Vec::len) < MAX_LIBRARIES_TRIED);
        // A library is loaded only if data may be read from it: what is merely called is keyed by name.
        let is_only_called = match member {
            Some(_) => followed.is_some_and(|uses| !uses.is_more_than_called),
            None => uses.is_none_or(|uses| !uses.is_more_than_a_namespace),
        };
        let unloaded = library.as_ref().filter(|_| is_only_called && (is_possible || variable.is_none()));
        let found = match &module {
            Some(module) if unloaded.is_some() || load(reader, sink, module, member)? => {
                what_it_binds(reader, sink, module, import.binds_top_package, member)?
            }
            _ => failed(),
        };
        let library_module =
            if let Found::Value(value) = &found { reader.library_module(value) } else { None };
        let whole = match (unloaded, &library_module) {
            (Some(release), _) => Some(Found::Note(release.to_string().into())),
            _ if followed.is_some() => None,
            // What is read from it is found by trying it as the variable's value.
            (_, Some((release, name))) if is_possible => {
                Some(Found::Note(format!("module {name} of {release}").into()))
            }
            _ => Some(found.clone()),
        };
        if let Some(whole) = whole {
            sink.set_line(|| analysis.details.import_positions.get(index).map(|position| position.line));
            let node = depend(reader, sink, &name, DependencyKind::Import, &whole, scope)?;
            sink.deferred.exposure.expose(node);
            if let Found::Value(value) = &found {
                sink.set_live_value(node, value);
            }
        }
        if import.variable.is_none() && library.is_some() && (member.is_none() || library_module.is_some()) {
            sink.cannot_see(Opaque::new(format!("what this code reads from {name}")));
        }
        let value = ReadValue {
            is_library_call: unloaded.is_some(),
            ..ReadValue::root(found, DependencyKind::Import)
        };
        if followed.is_some() {
            bound.followed.insert(std::ptr::from_ref(import), value);
        } else if let Some(variable) = variable.filter(|_| is_possible) {
            bound.possible.entry(variable).or_default().push(value);
        }
    }
    Ok(bound)
}

/// The `a.b` of `import a.b`, or the `c` of `from a import c`.
fn listed_name(import: &Import, analysis: &BytecodeAnalysis) -> Option<QualName> {
    let mut words = import.member.map_or(&*import.module, |member| analysis.text(member)).split('.');
    let root = QualName::symbol(words.next()?);
    Some(words.fold(root, QualName::attribute))
}

/// Imports a module by its absolute name, as `import_module` does.
pub(super) fn import_whole<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &str,
) -> PyResult<Found<'py>> {
    let is_loaded = load(reader, sink, module, None)?;
    Ok(reader.loaded_module(module).filter(|_| is_loaded).map_or_else(failed, Found::Value))
}

/// Carries the import out. True if it works.
fn load<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &str,
    member: Option<&Bound<'py, PyString>>,
) -> PyResult<bool> {
    let (py, members) = (reader.py, Vec::from_iter(member));
    let import = py.import("builtins")?.getattr("__import__")?;
    let is_loaded = reader.importing(|| import.call1((module, py.None(), py.None(), members)))?.is_some();
    if !is_loaded {
        note_failed_import(reader, sink, module)?;
    }
    Ok(is_loaded)
}

/// Has the guard notice when a module that is missing appears.
pub(super) fn note_failed_import<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &str,
) -> PyResult<()> {
    let py = reader.py;
    reader.loaded_module(module);
    if recheck::computed(reader, py.None().bind(py), Source::Importable(module.into()))?.is_truthy()? {
        sink.cannot_watch(format!("whether {module}, which raises an error, can be imported later"));
    }
    Ok(())
}

/// What the import would bind, from what is loaded now.
fn what_it_binds<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &str,
    binds_top_package: bool,
    member: Option<&Bound<'py, PyString>>,
) -> PyResult<Found<'py>> {
    let Some(loaded) = reader.loaded_module(module) else { return Ok(failed()) };
    if let Some(member) = member {
        return import_from(reader, sink, loaded, module, member);
    }
    // `import a.b as c` takes the attribute `b` of `a`, which need not be the module any more.
    let mut parts = module.split('.');
    let mut path = parts.next().unwrap_or(module).to_owned();
    let mut found = reader.loaded_module(&path).map_or_else(failed, Found::Value);
    for part in parts.filter(|_| !binds_top_package) {
        let Found::Value(package) = found else { break };
        found = import_from(reader, sink, package, &path, &PyString::intern(reader.py, part))?;
        path = format!("{path}.{part}");
    }
    Ok(found)
}

fn import_from<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: Bound<'py, PyAny>,
    path: &str,
    member: &Bound<'py, PyString>,
) -> PyResult<Found<'py>> {
    Ok(match lookup::attribute(reader, sink, &module, member)? {
        Found::NeedsWholeBase => Found::Whole(module),
        // A package that is still being imported does not have its submodule as an attribute yet.
        Found::Note(words) => reader
            .loaded_module(&format!("{path}.{}", member.to_string_lossy()))
            .map_or(Found::Note(words), Found::Value),
        found => found,
    })
}
