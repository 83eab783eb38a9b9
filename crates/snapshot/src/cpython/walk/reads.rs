//! Which of a function's reads count, and how much of each.

use ahash::{AHashMap, AHashSet};
use livescope_activity::{Origin, ReadId, Step, Usage};
use livescope_anno::Table;
use livescope_live_values::cpython::Analysis;
use livescope_live_values::{Outcomes, resolve};
use livescope_qual_names::{NameId, QualName};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PySuper};

use super::aliases::{Ignored, Meanings};
use super::environment::{Reached, Watching};
use super::lookup::Found;
use super::{Object, Task, Walk};
use crate::DependencyKind;
use crate::cpython::classes::{is_written_in_python, stored, stored_text};
use crate::cpython::guard::{Address, Probe};

/// Where a function's names get their values.
pub(super) struct Frame<'py> {
    pub globals: Bound<'py, PyDict>,
    pub builtins: Object<'py>,
    /// The function, and the places of its free variables.
    pub owner: Object<'py>,
    pub cells: AHashMap<String, usize>,
    /// The first argument, with the name of its parameter unless `*args` takes it.
    pub first: Option<(Option<String>, Object<'py>)>,
    pub is_describer: bool,
}

/// One function's reads, and which of them have been made dependencies.
struct Tally<'a> {
    analysis: &'a Analysis,
    meanings: Meanings<'a>,
    ignored: Ignored,
    /// The name, the value, and whether it is the global behind a class's member.
    counted: AHashSet<(NameId, Address, bool)>,
    sees_frame: bool,
}

impl<'py> Walk<'_, 'py> {
    pub(super) fn reads(&mut self, analysis: &Analysis, frame: &Frame<'py>) -> PyResult<()> {
        let reads = analysis.reads();
        let meanings = Meanings::of(reads);
        let ignored = meanings.ignored(&self.options.ignore);
        let imports = self.imports(analysis, frame, &ignored)?;
        let mut tally = Tally { analysis, meanings, ignored, counted: AHashSet::new(), sees_frame: false };
        let choices = imports.possible.values().map(Vec::len).max().unwrap_or(0);
        for choice in std::iter::once(None).chain((0..choices).map(Some)) {
            let (ignored, imports) = (&tally.ignored, &imports);
            let outcomes =
                resolve(reads, &mut Watching { walk: self, analysis, frame, ignored, imports, choice })?;
            self.count(&outcomes, &mut tally, frame)?;
        }
        self.unnamed_reads(frame, tally.sees_frame)
    }

    fn count(
        &mut self,
        outcomes: &Outcomes<Reached<'py>>,
        tally: &mut Tally<'_>,
        frame: &Frame<'py>,
    ) -> PyResult<()> {
        let Tally { analysis, meanings, ignored, counted, sees_frame } = tally;
        let reads = analysis.reads();
        let reached = |id: ReadId| outcomes[id].value.as_ref().ok();

        // Where a longer name has no value of its own, it is worked out from the whole of its base.
        let mut is_whole = Table::filled(false, reads.iter().len());
        for (_, read) in reads.iter().filter(|&(id, read)| reached(id).is_none() && !ignored.has(read)) {
            read.step.base().into_iter().for_each(|base| is_whole[base] = true);
        }
        *sees_frame |= reads.iter().filter_map(|(id, _)| reached(id)).any(|it| looks_at_frame(&it.found));

        for (id, read) in reads.iter().filter(|(_, read)| !ignored.has(read)) {
            if matches!(read.step, Step::Attribute { name, .. } if &reads.symbols()[name] == "__subclasses__")
            {
                self.opaque("__subclasses__()");
            }
            if let Step::Variable(variable) = read.step
                && let variable = &reads[variable]
                && variable.in_class_body
                && !matches!(variable.origin, Origin::Global | Origin::Outer)
                && counted.insert((read.name, Address::NONE, true))
            {
                let (found, kind) =
                    self.variable(analysis.identifier(self.py, variable.name), frame, false)?;
                self.depend_on_found(&reads.qual_name(id), kind, &found, frame)?;
            }
            let Some(Reached { found, kind, is_library_call, .. }) = reached(id) else { continue };
            let counts = match found {
                Found::Value(value) if *is_library_call => {
                    read.usage == Usage::Called
                        && (self.is_replacement(value) || self.reaches_by_name(value).is_some())
                }
                _ if *is_library_call => false,
                Found::Value(value) if !is_whole[id] => match read.usage {
                    Usage::Base => false,
                    Usage::Aliased => *sees_frame,
                    Usage::StoredInto => !self.stores_plainly(value),
                    _ => true,
                },
                _ => true,
            };
            let address = if let Found::Value(value) = found { Address::of(value) } else { Address::NONE };
            if counts && counted.insert((meanings.listed(id), address, false)) {
                self.depend_on_found(&meanings.qual_name(meanings.listed(id)), *kind, found, frame)?;
            }
        }
        Ok(())
    }

    /// What `super()`, `locals()` or `*args` gets at without naming it.
    fn unnamed_reads(&mut self, frame: &Frame<'py>, sees_frame: bool) -> PyResult<()> {
        if let Some((name, first)) = frame.first.as_ref().filter(|(name, _)| sees_frame || name.is_none()) {
            let name = QualName::symbol(name.as_deref().unwrap_or("self"));
            self.depend_on_found(&name, DependencyKind::Parameter, &Found::Value(first.clone()), frame)?;
        }
        if let Some(class) = frame
            .cells
            .get("__class__")
            .filter(|_| sees_frame)
            .and_then(|&cell| self.seen.one(&frame.owner, Probe::Cell(cell)))
        {
            self.depend_on_found(
                &QualName::symbol("__class__"),
                DependencyKind::Closure,
                &Found::Value(class),
                frame,
            )?;
        }
        Ok(())
    }

    pub(super) fn depend_on_found(
        &mut self,
        name: &QualName,
        kind: DependencyKind,
        found: &Found<'py>,
        frame: &Frame<'py>,
    ) -> PyResult<()> {
        if self.is_ignored(name) {
            return Ok(());
        }
        let task = match found {
            Found::Value(value)
                if frame.is_describer && frame.first.as_ref().is_some_and(|(_, first)| first.is(value)) =>
            {
                Task::State(value.clone())
            }
            Found::Value(value) | Found::Computed(value) => {
                let inner =
                    self.options.ignore.iter().filter(|ignored| ignored.parent().as_ref() == Some(name));
                for attribute in inner.filter_map(QualName::last_attribute) {
                    self.ignore_attribute(value, attribute);
                }
                Task::Value(value.clone())
            }
            Found::Note(words) => Task::Note(words.clone()),
            Found::NeedsWhole => return Ok(()),
        };
        let node = self.depend(name.to_string(), kind, task)?;
        if matches!(found, Found::Computed(value) if !value.is_instance_of::<PyModule>()) {
            self.notes
                .unwatched
                .push((node.unwrap_or(self.here.node), "a value that its module computes".into()));
        }
        Ok(())
    }

    pub(super) fn ignore_attribute(&mut self, object: &Object<'py>, name: &str) {
        let name = self.identifier(name);
        let names = self.ignored_attributes.entry(Address::of(object)).or_default();
        if !names.iter().any(|known| known.is(&name)) {
            names.push(name);
        }
    }

    pub(super) fn is_ignored(&self, name: &QualName) -> bool {
        self.options.ignore.iter().any(|ignored| name.starts_with(ignored))
    }

    /// Whether what a library offers to be called is the user's, or may hold the user's.
    fn is_replacement(&mut self, value: &Object<'py>) -> bool {
        match value.cast() {
            Ok(class) => self.libraries.of_class(class).is_none(),
            Err(_) => {
                // A mock has a class of its own.
                is_written_in_python(&value.get_type())
                    && self.libraries.of_class(&value.get_type()).is_none()
                    || self.libraries.wraps_user_code(value)
                    || stored(value, "func").is_some_and(|inner| self.libraries.wraps_user_code(&inner))
            }
        }
    }
}

/// Whether it is a builtin that takes the receiver, or any local, out of its caller's frame.
fn looks_at_frame(found: &Found<'_>) -> bool {
    let Found::Value(value) = found else { return false };
    value.is(value.py().get_type::<PySuper>())
        || value.is_instance_of::<PyCFunction>()
            && matches!(
                stored_text(value, "__name__").as_deref(),
                Some("locals" | "vars" | "eval" | "exec" | "_getframe")
            )
}
