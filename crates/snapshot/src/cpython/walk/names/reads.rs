//! Which of a function's reads count, and how much of each.

use ahash::AHashSet;
use livescope_activity::{Origin, Read, ReadId, Reads, Step, Usage};
use livescope_anno::Table;
use livescope_bytecode::{Call, Callee};
use livescope_live_values::cpython::Analysis;
use livescope_live_values::{Outcomes, resolve};
use livescope_qual_names::{NameId, QualName};
use pyo3::prelude::*;

use super::CodeContext;
use super::aliases::{AliasedNames, Ignored};
use super::environment::{ReadValue, WalkEnvironment};
use super::lookup::LookedUp;
use crate::DependencyKind;
use crate::cpython::classes::{is_written_in_python, stored, stored_text};
use crate::cpython::guard::{Address, Probe};
use crate::cpython::walk::left_out::OF_A_CLASS;
use crate::cpython::walk::{Object, Task, Walk, known};

/// One function's reads, and which of them have been made dependencies.
pub(super) struct ReadCounter<'a> {
    pub analysis: &'a Analysis,
    pub names: AliasedNames<'a>,
    pub ignored: Ignored,
    /// The listed name, and the first equal read.
    counted: AHashSet<(NameId, ReadId)>,
    /// Whether the code can get at its locals without naming them.
    sees_frame: bool,
}

impl<'py> Walk<'_, 'py> {
    pub(crate) fn reads(
        &mut self,
        analysis: &Analysis,
        context: &CodeContext<'py>,
        ignore: &[QualName],
    ) -> PyResult<()> {
        let reads = analysis.reads();
        let names = AliasedNames::of(reads);
        let ignored = names.ignored(ignore);
        let imports = self.imports(analysis, context, &ignored)?;
        let mut counter =
            ReadCounter { analysis, names, ignored, counted: AHashSet::with_capacity(16), sees_frame: false };
        let resolve_with = |walk: &mut Self, ignored: &Ignored, choice| {
            resolve(
                reads,
                &mut WalkEnvironment { walk, analysis, context, ignored, imports: &imports, choice },
            )
        };
        let outcomes = resolve_with(self, &counter.ignored, None)?;
        counter.sees_frame = self.names_in_text(&outcomes, &counter, context)?;
        self.count(&outcomes, &mut counter, context)?;
        self.class_body_fallbacks(&counter, context)?;
        self.stray_names_in(&outcomes, &counter);
        self.stores_in(&outcomes, &counter, context)?;
        // A variable that may hold one of several libraries is tried with each.
        let counted = if imports.possible.is_empty() { AHashSet::new() } else { counter.counted.clone() };
        for choice in 0..imports.possible.values().map(Vec::len).max().unwrap_or(0) {
            let outcomes = resolve_with(self, &counter.ignored, Some(choice))?;
            counter.counted.clone_from(&counted);
            self.count(&outcomes, &mut counter, context)?;
        }
        self.notes.line = None;
        self.unnamed_reads(context, counter.sees_frame)
    }

    fn count(
        &mut self,
        outcomes: &Outcomes<ReadValue<'py>>,
        counter: &mut ReadCounter<'_>,
        context: &CodeContext<'py>,
    ) -> PyResult<()> {
        let answered = self.look_ups(outcomes, counter, context)?;
        let ReadCounter { analysis, names, ignored, counted, sees_frame } = counter;
        let is_left_out = |id, read| ignored.has(read) || answered.contains(&id);
        let reads = analysis.reads();
        let reached = |id: ReadId| outcomes[id].value.as_ref().ok();

        // Where a longer name has no value of its own, it is worked out from the whole of its base.
        let mut is_whole = Table::filled(false, reads.iter().len());
        let mut with_values = Vec::with_capacity(reads.iter().len());
        for (id, read) in reads.iter() {
            match (reached(id), read.step.base()) {
                (Some(value), _) => {
                    *sees_frame |= read.same_as.is_none()
                        && matches!(&value.found, LookedUp::Value(value) if known::looks_at_frame(value));
                    with_values.push((id, read, value));
                }
                (None, Some(base)) if !is_left_out(id, read) => is_whole[base] = true,
                _ => {}
            }
        }

        let first_lines = if self.guard.is_on { names.first_lines() } else { Default::default() };
        let is_repeated = |id: ReadId, read: &Read| {
            read.same_as.is_some_and(|first| {
                let earlier = &reads[first];
                first < id
                    && (earlier.name, earlier.usage, is_whole[first]) == (read.name, read.usage, is_whole[id])
                    && reached(first).is_some()
                    && !is_left_out(first, earlier)
            })
        };
        for (id, read, ReadValue { found, kind, is_library_call, .. }) in with_values {
            if is_repeated(id, read) || is_left_out(id, read) {
                continue;
            }
            self.py.check_signals()?;
            self.notes.line = first_lines.get(&names.listed(id)).copied();
            let counts = match found {
                LookedUp::Value(value) if *is_library_call => {
                    read.usage == Usage::Called
                        && (self.is_replacement(value)
                            || self.has_another_name(value, imported_name(reads, id))
                            || known::reaches_by_name(value).is_some()
                            || known::is_standard_variable_reader(value))
                }
                _ if *is_library_call => false,
                LookedUp::Value(value) if !is_whole[id] => match read.usage {
                    Usage::Base => false,
                    Usage::Aliased => *sees_frame,
                    Usage::StoredInto => !self.stores_plainly(value),
                    _ => true,
                },
                _ => true,
            };
            if counts && counted.insert((names.listed(id), names.first_equal(id))) {
                self.depend_on_found(&names.qual_name(names.listed(id)), *kind, found, context)?;
            }
        }
        Ok(())
    }

    /// While a variable of a class's body is unbound, the global of that name is read instead.
    fn class_body_fallbacks(
        &mut self,
        counter: &ReadCounter<'_>,
        context: &CodeContext<'py>,
    ) -> PyResult<()> {
        let (reads, mut met) = (counter.analysis.reads(), AHashSet::new());
        for (id, read) in reads.iter() {
            if let Step::Variable(variable) = read.step
                && let variable = &reads[variable]
                && variable.in_class_body
                && !matches!(variable.origin, Origin::Global | Origin::Outer)
                && !counter.ignored.has(read)
                && met.insert(read.name)
            {
                let (found, kind) =
                    self.variable(counter.analysis.identifier(self.py, variable.name), context, false)?;
                self.notes.line = Some(read.position.line).filter(|&line| line > 0);
                self.depend_on_found(&reads.qual_name(id), kind, &found, context)?;
            }
        }
        Ok(())
    }

    /// Notes the attributes that are read where the resolver could not follow.
    fn stray_names_in(&mut self, outcomes: &Outcomes<ReadValue<'py>>, counter: &ReadCounter<'_>) {
        let reads = counter.analysis.reads();
        let attribute = |id: ReadId| match reads[id].step {
            Step::Attribute { name, .. } => Some(&reads.symbols()[name]),
            _ => None,
        };
        let is_stray = |&(id, read): &(ReadId, &Read)| {
            matches!(read.step, Step::Attribute { .. })
                && outcomes[id].value.is_err()
                && !counter.ignored.has(read)
        };
        for (id, read) in reads.iter().filter(is_stray) {
            match (read.step.base().and_then(attribute), attribute(id)) {
                (Some("__class__"), Some(title @ ("__doc__" | "__module__" | "__qualname__"))) => {
                    self.note_stray_name(&format!("{OF_A_CLASS}{title}"))
                }
                (_, Some(name)) => self.note_stray_name(name),
                _ => {}
            }
        }
        let sees_memory_order = |call: &Call| {
            let name = match call.callee {
                Callee::Read(read) => attribute(read).or_else(|| match reads[read].step {
                    Step::Variable(variable) => Some(&reads.symbols()[reads[variable].name]),
                    _ => None,
                }),
                Callee::Method(name) => Some(&reads.symbols()[name]),
                _ => None,
            };
            let count = if call.is_starred { usize::MAX } else { call.arguments.len() };
            name.is_some_and(|name| known::sees_memory_order(name, count))
                || call.keywords.iter().any(|&(keyword, _)| &reads.symbols()[keyword] == "order")
        };
        if counter.analysis.details().calls.iter().any(sees_memory_order) {
            self.note_stray_name("strides");
        }
        for &name in &counter.analysis.details().attributes {
            self.note_stray_name(&reads.symbols()[name]);
        }
    }

    /// Notes the objects that the code stores into, and the outer variables that it rebinds.
    fn stores_in(
        &mut self,
        outcomes: &Outcomes<ReadValue<'py>>,
        counter: &ReadCounter<'_>,
        context: &CodeContext<'py>,
    ) -> PyResult<()> {
        let analysis = counter.analysis;
        for &id in &analysis.details().stored {
            // The left side of `+=` counts whole, so it is known to be written if it is mutable.
            if let Ok(ReadValue { found: LookedUp::Value(value), is_library_call: false, .. }) =
                &outcomes[id].value
                && analysis.reads()[id].usage == Usage::StoredInto
            {
                self.note_store(value, None);
            }
        }
        for variable in &analysis.details().rebound {
            let (holder, name) =
                context.holder_of(analysis.identifier(self.py, variable.name), variable.is_free)?;
            self.note_store(&holder, name);
        }
        Ok(())
    }

    /// What `super()`, `locals()` or `*args` gets at without naming it.
    fn unnamed_reads(&mut self, context: &CodeContext<'py>, sees_frame: bool) -> PyResult<()> {
        if let Some((name, first)) = context.first.as_ref().filter(|(name, _)| sees_frame || name.is_none()) {
            let name = QualName::symbol(name.as_deref().unwrap_or("self"));
            self.depend_on_found(&name, DependencyKind::Parameter, &LookedUp::Value(first.clone()), context)?;
        }
        if let Some(class) = context
            .cells
            .get("__class__")
            .filter(|_| sees_frame)
            .and_then(|&cell| self.guard.one(&context.owner, Probe::Cell(cell)))
        {
            self.depend_on_found(
                &QualName::symbol("__class__"),
                DependencyKind::Closure,
                &LookedUp::Value(class),
                context,
            )?;
        }
        Ok(())
    }

    pub(crate) fn depend_on_found(
        &mut self,
        name: &QualName,
        kind: DependencyKind,
        found: &LookedUp<'py>,
        context: &CodeContext<'py>,
    ) -> PyResult<()> {
        if self.is_ignored(name) {
            return Ok(());
        }
        if matches!(found, LookedUp::Value(value) if known::is_settings_base(value)) {
            self.depend_on_environment()?;
        }
        let task = match found {
            LookedUp::Value(value)
                if context.is_describer
                    && context.first.as_ref().is_some_and(|(_, first)| first.is(value)) =>
            {
                Task::State(value.clone())
            }
            LookedUp::Value(value) | LookedUp::Computed(value) => {
                self.ignore_attributes_of(name, value);
                Task::Value(value.clone())
            }
            LookedUp::Note(words) => Task::Note(words.clone()),
            LookedUp::NeedsWhole => return Ok(()),
        };
        let node = self.depend(name.to_string(), kind, task)?;
        if matches!(found, LookedUp::Computed(value) if !value.is_instance_of::<PyModule>()) {
            self.notes
                .unwatched
                .push((node.unwrap_or(self.visit.node), "a value that its module computes".into()));
        }
        Ok(())
    }

    /// Leaves out what `ignore` names of a value that counts whole under `name`.
    pub(crate) fn ignore_attributes_of(&mut self, name: &QualName, value: &Object<'py>) {
        let inner = self.options.ignore.iter().filter(|ignored| ignored.parent().as_ref() == Some(name));
        for attribute in inner.filter_map(QualName::last_attribute) {
            self.ignore_attribute(value, attribute);
        }
    }

    pub(crate) fn ignore_attribute(&mut self, object: &Object<'py>, name: &str) {
        let name = self.identifier(name);
        let names = self.ignored_attributes.entry(Address::of(object)).or_default();
        if !names.iter().any(|known| known.is(&name)) {
            names.push(name);
        }
    }

    pub(crate) fn is_ignored(&self, name: &QualName) -> bool {
        self.options.ignore.iter().any(|ignored| name.starts_with(ignored))
    }

    /// Whether a library's function is read under a name that is not its own, as after `math.sin = math.cos`.
    fn has_another_name(&mut self, value: &Object<'py>, name: Option<&str>) -> bool {
        stored_text(value, "__name__").as_deref() != name && self.libraries.export(value, None).is_some()
    }

    /// Whether what a library offers to be called is the user's, or may hold the user's.
    pub(crate) fn is_replacement(&mut self, value: &Object<'py>) -> bool {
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

/// The name under which a module offers what is read: the `f` of `module.f` or `from module import f as g`.
fn imported_name(reads: &Reads, read: ReadId) -> Option<&str> {
    let name = match reads[read].step {
        Step::Attribute { name, .. } => name,
        Step::Variable(variable) => match reads[variable].origin {
            Origin::Import(index) => reads.imports()[index].member?,
            _ => return None,
        },
        _ => return None,
    };
    Some(&reads.symbols()[name])
}
