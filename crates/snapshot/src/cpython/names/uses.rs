//! What a function does with each value that it reads, which decides how much of the value is keyed.

use ahash::AHashSet;
use livescope_activity::{Origin, ReadId, Step, Usage};
use livescope_anno::Table;
use livescope_qual_names::NameId;
use livescope_rules::outputs;
use livescope_runtime::function;
use livescope_runtime::object::instance_dict;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyType};

use super::BytecodeAnalysis;
use super::calls::CallFindings;
use super::reads::Resolved;
use crate::cpython::Object;

/// What code does with the value of one read, besides the steps that the resolver could take from it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Use {
    /// It takes a step that may read any of the value, as `ROWS[i]` and `obj.method()` do.
    pub is_whole: bool,
    /// It adds to the value, as `calls.append(x)` does.
    pub is_added_to: bool,
    /// It hands on the value, or something that it has got from it.
    pub is_handed_on: bool,
    /// It calls a method, which may return anything that the value holds.
    pub has_method_call: bool,
}

/// The names that the code only updates in place, as `count += 1` does.
pub(super) fn counters(analysis: &BytecodeAnalysis) -> AHashSet<NameId> {
    let reads = &analysis.reads;
    let updated: AHashSet<_> =
        analysis.details.stored.iter().filter(|&&id| reads[id].usage == Usage::Escapes).collect();
    let mut names: AHashSet<_> = updated.iter().map(|&&id| reads[id].name).collect();
    if !names.is_empty() {
        for (_, read) in reads.iter().filter(|(id, _)| !updated.contains(id)) {
            names.remove(&read.name);
            // A closure's counter is also among the frame's locals.
            if matches!(analysis.last_name(read.step), Some("locals" | "vars" | "_getframe")) {
                names.clear();
            }
            // It would be given the outcome of the earlier read.
            if let Some(earlier) = read.same_as {
                names.remove(&reads[earlier].name);
            }
        }
    }
    names
}

/// The attributes that the function's own code only updates in place, as `wrapper.calls += 1` does.
pub(crate) fn counted_attributes(function: &Object<'_>) -> PyResult<Vec<String>> {
    let has_attributes = |it: &&Bound<'_, PyFunction>| instance_dict(it).is_some_and(|own| !own.is_empty());
    let Some(function) = function.cast().ok().filter(has_attributes) else { return Ok(Vec::new()) };
    let analysis = BytecodeAnalysis::of(function::code(function)?.object())?;
    let counters = counters(&analysis);
    let counted = analysis.reads.iter().filter_map(|(_, read)| match read.step {
        Step::Attribute { name, .. } if counters.contains(&read.name) => Some(analysis.text(name).to_owned()),
        _ => None,
    });
    Ok(counted.collect())
}

pub(super) fn uses(
    resolved: &Resolved<'_, '_>,
    calls: &CallFindings,
    omits_logs: bool,
) -> Table<ReadId, Use> {
    let (reads, details) = (&resolved.analysis.reads, &resolved.analysis.details);
    let mut uses = Table::filled(Use::default(), reads.iter().len());
    let is_class = |id| resolved.value(id).is_some_and(Bound::is_instance_of::<PyType>);
    for &callee in details.escaping_results.iter().filter(|&&callee| is_class(callee)) {
        uses[callee].is_handed_on = true;
    }
    // A read comes after its base, so going backwards carries what is done with a step up to where it started.
    for &id in reads.evaluation_order().iter().rev() {
        let read = &reads[id];
        uses[id].is_handed_on |= read.usage == Usage::Escapes && !calls.is_only_tested(id);
        if resolved.outcomes[id].value.is_ok() || resolved.is_ignored(id) || calls.is_answered(id) {
            continue;
        }
        let Use { is_handed_on, has_method_call, .. } = uses[id];
        if let Step::Variable(variable) = read.step
            && let Origin::Instance(class) = reads[variable].origin
        {
            uses[class].is_handed_on |= is_handed_on && is_class(class);
        }
        let Some(base) = read.step.base() else { continue };
        let only_adds = |container| match read.step {
            Step::Attribute { name, .. } => {
                read.usage == Usage::Called && outputs::only_adds(container, resolved.analysis.text(name))
            }
            _ => resolved.counters.contains(&read.name) && outputs::is_tally(container),
        };
        if omits_logs && resolved.value(base).is_some_and(only_adds) {
            uses[base].is_added_to = true;
            continue;
        }
        let is_method_call = read.usage == Usage::Called && matches!(read.step, Step::Attribute { .. });
        uses[base].is_whole = true;
        // What an instance that the code has just made holds is not in the key.
        uses[base].is_handed_on |= is_handed_on && !is_made_here(resolved.analysis, base);
        uses[base].has_method_call |= has_method_call || is_method_call;
    }
    uses
}

fn is_made_here(analysis: &BytecodeAnalysis, read: ReadId) -> bool {
    let reads = &analysis.reads;
    matches!(reads[read].step, Step::Variable(variable) if matches!(reads[variable].origin, Origin::Instance(_)))
}
