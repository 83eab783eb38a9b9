//! Imports inside a function.

use ahash::{AHashMap, AHashSet};
use livescope_activity::{Import, Origin, ReadId, Reads, Step, Usage};
use livescope_live_values::cpython::{Analysis, absolute_name};
use livescope_qual_names::QualName;
use livescope_syntax::Symbol;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::CodeContext;
use super::aliases::Ignored;
use super::environment::ReadValue;
use super::lookup::LookedUp;
use crate::DependencyKind;
use crate::cpython::unless_raised;
use crate::cpython::walk::{Object, Task, Walk};
use crate::graph::NodeId;

/// What a function's imports bind.
#[derive(Default)]
pub(crate) struct Imported<'py> {
    /// Those that are their variable's one binding.
    pub followed: AHashMap<*const Import, ReadValue<'py>>,
    /// The libraries that each other variable may hold, as after `try: import lib` and `except: lib = None`.
    pub possible: AHashMap<Symbol, Vec<ReadValue<'py>>>,
}

/// Each costs a pass over the function's reads. Further ones count as values that are passed around.
const MOST_LIBRARIES_TRIED: usize = 4;

fn failed<'py>() -> LookedUp<'py> {
    LookedUp::Note("failed import".into())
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

impl<'py> Walk<'_, 'py> {
    /// An import that the resolver does not follow counts whole.
    pub(crate) fn imports(
        &mut self,
        analysis: &Analysis,
        context: &CodeContext<'py>,
        ignored: &Ignored,
    ) -> PyResult<Imported<'py>> {
        let (reads, mut bound) = (analysis.reads(), Imported::default());
        let uses = if reads.imports().is_empty() { AHashMap::new() } else { uses(reads) };
        let mut met = AHashSet::new();
        for (index, import) in reads.imports().iter().enumerate() {
            let followed = uses.get(&Binding::Import(index));
            let uses = followed.or_else(|| uses.get(&Binding::Named(import.variable?)));
            let member = import.member.map(|member| analysis.identifier(self.py, member));
            let mut words = import
                .module
                .split('.')
                .filter(|_| member.is_none())
                .chain(import.member.map(|member| &reads.symbols()[member]));
            let name = words.next().map(|root| words.fold(QualName::symbol(root), QualName::attribute));
            let Some(name) = name
                .filter(|name| uses.map_or(!self.is_ignored(name), |uses| !ignored.has(&reads[uses.read])))
            else {
                continue;
            };
            let module = absolute_name(import, &context.globals)?;
            let library =
                module.as_ref().map(|module| self.libraries.of_importable(module)).transpose()?.flatten();
            module.iter().filter(|_| library.is_some()).for_each(|module| self.note_library_module(module));
            // A library is loaded only if data may be read from it: what is merely called counts by name.
            let needs_no_load = match member {
                Some(_) => followed.is_some_and(|uses| !uses.is_more_than_called),
                None => uses.is_none_or(|uses| !uses.is_more_than_a_namespace),
            };
            let variable =
                import.variable.filter(|_| followed.is_none() && library.is_some() && uses.is_some());
            let tried = variable.and_then(|variable| bound.possible.get(&variable)).map_or(0, Vec::len);
            let is_new = met.insert((variable, name.clone(), module.clone()));
            if variable.is_some() && !is_new {
                continue;
            }
            let is_possible = variable.is_some() && tried < MOST_LIBRARIES_TRIED;
            let release = library.clone().filter(|_| needs_no_load && (is_possible || variable.is_none()));
            let found = match &module {
                Some(module) if release.is_some() || self.load(module, member)? => {
                    self.imported(module, import.binds_top_package, member)?
                }
                Some(module) => {
                    self.loaded(module);
                    self.unwatched(format!("whether {module} can be imported later"));
                    failed()
                }
                None => failed(),
            };
            let whole = match &release {
                Some(release) => Some(LookedUp::Note(release.to_string().into())),
                None if followed.is_some() => None,
                // What is read from it is found by trying it as the variable's value.
                None if is_possible => Some(match &found {
                    LookedUp::Value(value) => self.library_module(value).map_or_else(
                        || found.clone(),
                        |(release, name)| LookedUp::Note(format!("module {name} of {release}").into()),
                    ),
                    _ => found.clone(),
                }),
                None => Some(found.clone()),
            };
            self.notes.line = analysis.details().import_positions.get(index).map(|position| position.line);
            let first_new = self.tasks.len() as NodeId;
            whole
                .map(|whole| self.depend_on_found(&name, DependencyKind::Import, &whole, context))
                .transpose()?;
            if let (Some(Task::Note(_)), LookedUp::Value(value)) = (self.tasks.get(first_new), &found) {
                self.notes.noted_values.insert(first_new, value.clone());
            }
            let is_module =
                member.is_none() || matches!(&found, LookedUp::Value(it) if it.is_instance_of::<PyModule>());
            if import.variable.is_none() && library.is_some() && is_module {
                self.opaque(format!("what this code reads from {name}"));
            }
            let reached = ReadValue {
                is_library_call: release.is_some(),
                ..ReadValue::root(found, DependencyKind::Import)
            };
            if followed.is_some() {
                bound.followed.insert(std::ptr::from_ref(import), reached);
            } else if let Some(variable) = variable.filter(|_| is_possible) {
                bound.possible.entry(variable).or_default().push(reached);
            }
        }
        Ok(bound)
    }

    /// Runs what may load modules. `None` if it raises.
    pub(crate) fn importing(
        &mut self,
        load: impl FnOnce() -> PyResult<Object<'py>>,
    ) -> PyResult<Option<Object<'py>>> {
        let before = self.libraries.modules.len();
        let loaded = unless_raised(self.py, load());
        self.has_imported |= self.libraries.modules.len() != before;
        loaded
    }

    /// Carries the import out. True if it works.
    fn load(&mut self, module: &str, member: Option<&Bound<'py, PyString>>) -> PyResult<bool> {
        let (py, members) = (self.py, Vec::from_iter(member));
        let import = py.import("builtins")?.getattr("__import__")?;
        Ok(self.importing(|| import.call1((module, py.None(), py.None(), members)))?.is_some())
    }

    /// What the import would bind, from what is loaded now.
    fn imported(
        &mut self,
        module: &str,
        binds_top_package: bool,
        member: Option<&Bound<'py, PyString>>,
    ) -> PyResult<LookedUp<'py>> {
        let Some(loaded) = self.loaded(module) else { return Ok(failed()) };
        let Some(member) = member else {
            let top = module.split('.').next().filter(|_| binds_top_package);
            return Ok(top.map_or(Some(loaded), |top| self.loaded(top)).map_or_else(failed, LookedUp::Value));
        };
        Ok(match self.attribute(&loaded, member)? {
            LookedUp::NeedsWhole => LookedUp::Computed(loaded),
            // A package that is still being imported does not have its submodule as an attribute yet.
            LookedUp::Note(words) => {
                self.loaded(&format!("{module}.{member}")).map_or(LookedUp::Note(words), LookedUp::Value)
            }
            found => found,
        })
    }

    fn loaded(&mut self, module: &str) -> Option<Object<'py>> {
        let name = self.identifier(module);
        self.guard.global(&self.libraries.modules, &name).filter(|module| !module.is_none())
    }
}
