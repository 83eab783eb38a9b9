//! Imports inside a function.

use ahash::AHashMap;
use livescope_activity::{Import, Origin, ReadId, Reads, Step, Usage};
use livescope_live_values::cpython::Analysis;
use livescope_qual_names::QualName;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::aliases::Ignored;
use super::environment::Reached;
use super::lookup::Found;
use super::reads::Frame;
use super::{Object, Walk};
use crate::DependencyKind;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::unless_raised;

/// The module's full name; `None` if a relative import leads out of the package.
fn absolute_name(import: &Import, frame: &Frame<'_>) -> Option<String> {
    if import.level == 0 {
        return Some(import.module.clone());
    }
    let entry = |name| frame.globals.get_item(name).ok().flatten();
    let mut package = entry("__package__").as_ref().and_then(text).or_else(|| {
        let name = stored_text(&entry("__spec__")?, "name")?;
        Some(if entry("__path__").is_some() { name } else { name.rsplit_once('.')?.0.to_owned() })
    })?;
    for _ in 1..import.level {
        package.truncate(package.rfind('.')?);
    }
    (!package.is_empty())
        .then(|| if import.module.is_empty() { package } else { format!("{package}.{}", import.module) })
}

fn failed<'py>() -> Found<'py> {
    Found::Note("failed import".into())
}

/// What a function does with the variable that an import binds.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// One of its reads, if the resolver follows it to any.
    variable: Option<ReadId>,
    /// Whether it is used other than as `member(...)` or `module.member(...)`.
    is_more_than_called: bool,
}

fn uses(reads: &Reads) -> Vec<Uses> {
    let import_at = |step| match step {
        Step::Variable(variable) => match reads[variable].origin {
            Origin::Import(index) => Some((index, reads.imports()[index].member.is_some())),
            _ => None,
        },
        _ => None,
    };
    let mut uses = vec![Uses::default(); reads.imports().len()];
    for (id, read) in reads.iter() {
        if let Some((index, is_member)) = import_at(read.step) {
            uses[index].variable = Some(id);
            uses[index].is_more_than_called |=
                read.usage != if is_member { Usage::Called } else { Usage::Base };
        } else if let Some((index, _)) = read.step.base().and_then(|base| import_at(reads[base].step)) {
            uses[index].is_more_than_called |= read.usage != Usage::Called;
        }
    }
    uses
}

impl<'py> Walk<'_, 'py> {
    /// What each import that the resolver follows binds. The others count whole.
    pub(super) fn imports(
        &mut self,
        analysis: &Analysis,
        frame: &Frame<'py>,
        ignored: &Ignored,
    ) -> PyResult<AHashMap<*const Import, Reached<'py>>> {
        let (reads, mut bound) = (analysis.reads(), AHashMap::new());
        for (import, uses) in reads.imports().iter().zip(uses(reads)) {
            let member = import.member.map(|member| analysis.identifier(self.py, member));
            let mut words = import
                .module
                .split('.')
                .filter(|_| member.is_none())
                .chain(import.member.map(|member| &reads.symbols()[member]));
            let name = words.next().map(|root| words.fold(QualName::symbol(root), QualName::attribute));
            let Some(name) = name.filter(|name| {
                uses.variable.map_or(!self.is_ignored(name), |variable| !ignored.has(&reads[variable]))
            }) else {
                continue;
            };
            let module = absolute_name(import, frame);
            let release =
                module.as_ref().map(|module| self.libraries.of_importable(module)).transpose()?.flatten();
            // A library is loaded only if data may be read from it: what is merely called counts by name.
            let needs_no_load =
                if uses.variable.is_some() { !uses.is_more_than_called } else { member.is_none() };
            let release = release.filter(|_| needs_no_load);
            let found = match &module {
                Some(module) if release.is_some() || self.load(module, member)? => {
                    self.imported(module, import.binds_top_package, member)?
                }
                Some(module) => {
                    self.loaded(module);
                    failed()
                }
                None => failed(),
            };
            let whole = match &release {
                Some(release) => Some(Found::Note(release.to_string())),
                None => Some(found.clone()).filter(|_| uses.variable.is_none()),
            };
            whole
                .map(|whole| self.depend_on_found(&name, DependencyKind::Import, &whole, frame))
                .transpose()?;
            let reached = Reached {
                is_library_call: release.is_some(),
                ..Reached::root(found, DependencyKind::Import)
            };
            bound.insert(std::ptr::from_ref(import), reached);
        }
        Ok(bound)
    }

    /// Runs what may load modules. `None` if it raises.
    pub(super) fn importing(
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
    ) -> PyResult<Found<'py>> {
        let Some(loaded) = self.loaded(module) else { return Ok(failed()) };
        let Some(member) = member else {
            let top = module.split('.').next().filter(|_| binds_top_package);
            return Ok(top.map_or(Some(loaded), |top| self.loaded(top)).map_or_else(failed, Found::Value));
        };
        Ok(match self.attribute(&loaded, member)? {
            Found::NeedsWhole => Found::Computed(loaded),
            // A package that is still being imported does not have its submodule as an attribute yet.
            Found::Note(words) => {
                self.loaded(&format!("{module}.{member}")).map_or(Found::Note(words), Found::Value)
            }
            found => found,
        })
    }

    fn loaded(&mut self, module: &str) -> Option<Object<'py>> {
        let name = self.identifier(module);
        self.seen.global(&self.libraries.modules, &name).filter(|module| !module.is_none())
    }
}
