//! A function's longest dotted names, described for display: `np.linalg.norm`, but not `np` or `np.linalg`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use livescope::activity::Step;
use livescope::live_values::cpython::{Reference, Resolution};
use livescope::live_values::{Kind, Reason};
use livescope::syntax::Position;
use pyo3::prelude::*;

use crate::nearest;
use crate::text::escape;
use crate::values::{defined_in, location, module_location, short_path, show};

/// One read. Its strings are safe to print.
pub struct Chain {
    pub name: String,
    pub line: u32,
    /// `None` for a read from bytecode.
    pub extent: Option<Range<Position>>,
    pub kind: Kind,
    pub outcome: Outcome,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Outcome {
    Known {
        value: String,
        defined_in: String,
    },
    /// An argument or a local: nothing more can be known before the call.
    AtRunTime,
    Unknown(String),
    /// The read would raise.
    Fault(String),
}

pub fn longest(py: Python<'_>, resolution: &Resolution) -> PyResult<Vec<Chain>> {
    let bases: HashSet<_> =
        resolution.references().filter_map(|reference| reference.read().step.base()).collect();
    let mut describer = Describer { py, resolution, shown: HashMap::new() };
    let mut chains = Vec::new();
    for reference in resolution.references().filter(|reference| !bases.contains(&reference.id())) {
        let node = resolution.analysis().tree().zip(reference.read().node);
        chains.push(Chain {
            name: escape(&reference.name().to_string()),
            line: reference.position().line,
            extent: node.map(|(tree, node)| tree.start(node)..tree.end(node)),
            kind: reference.kind(),
            outcome: describer.outcome(reference)?,
        });
    }
    Ok(chains)
}

/// A message for each read that is undefined or lacks its attribute, led by `file:line:column`.
pub fn faults(py: Python<'_>, resolution: &Resolution) -> PyResult<Vec<String>> {
    let describer = Describer { py, resolution, shown: HashMap::new() };
    let file = short_path(py, &location(resolution.function(py))?.0);
    let mut faults = Vec::new();
    for reference in resolution.references() {
        if matches!(reference.reason(), Some(Reason::Undefined | Reason::NoAttribute))
            && describer.base(reference).is_none_or(|base| base.reason() != reference.reason())
        {
            let Position { line, column } = reference.position();
            faults.push(format!("{file}:{line}:{}: {}", column + 1, describer.fault(reference)?));
        }
    }
    Ok(faults)
}

struct Describer<'a, 'py> {
    py: Python<'py>,
    resolution: &'a Resolution,
    /// By the value's address, so that each `repr` runs once.
    shown: HashMap<usize, (String, Option<String>)>,
}

impl<'a> Describer<'a, '_> {
    fn base(&self, reference: Reference<'_>) -> Option<Reference<'a>> {
        reference.read().step.base().map(|base| self.resolution.reference(base))
    }

    /// The read, then its ever shorter prefixes.
    fn with_prefixes(&self, reference: Reference<'a>) -> impl Iterator<Item = Reference<'a>> {
        std::iter::successors(Some(reference), |&reference| self.base(reference))
    }

    fn outcome(&mut self, reference: Reference<'a>) -> PyResult<Outcome> {
        if let Some(value) = reference.value() {
            return self.known(reference, value.bind(self.py));
        }
        let reason = reference.reason();
        let first = self.with_prefixes(reference).take_while(|prefix| prefix.reason() == reason).last();
        let first = first.unwrap_or(reference);
        let is_own_variable =
            matches!(reference.kind(), Kind::Parameter | Kind::Local) && self.base(first).is_none();
        let why = match reason {
            Some(Reason::Undefined | Reason::NoAttribute) => {
                return Ok(Outcome::Fault(escape(&self.fault(first)?)));
            }
            Some(Reason::Argument | Reason::Local | Reason::Reassigned) if is_own_variable => {
                return Ok(Outcome::AtRunTime);
            }
            Some(Reason::Argument) => "depends on an argument",
            Some(Reason::Local) => "depends on a local",
            Some(Reason::Reassigned) => "the function may have stored to it",
            Some(Reason::Unbound) => "its cell is empty",
            Some(Reason::NoItem) => "there is no such item",
            Some(Reason::RunsCode) => "reading it would run code",
            Some(Reason::Raised) => "reading it raised an exception",
            other => other.map_or("unresolved", Reason::as_str),
        };
        Ok(Outcome::Unknown(why.into()))
    }

    fn known(&mut self, reference: Reference<'a>, value: &Bound<'_, PyAny>) -> PyResult<Outcome> {
        let (mut shown, place) = match self.shown.get(&value.as_ptr().addr()) {
            Some(words) => words.clone(),
            None => (show(value)?, defined_in(value)?),
        };
        self.shown.insert(value.as_ptr().addr(), (shown.clone(), place.clone()));
        if reference.via_type() {
            shown += " (on its class)";
        }
        let defined_in = escape(&place.map_or_else(|| self.holder(reference), Ok)?);
        Ok(Outcome::Known { value: shown, defined_in })
    }

    /// Plain data does not record where it was defined, so this names the nearest module or scope that holds it.
    fn holder(&self, reference: Reference<'a>) -> PyResult<String> {
        let mut prefixes = self.with_prefixes(reference).filter_map(|prefix| prefix.value());
        let module = prefixes.find(|value| value.bind(self.py).is_instance_of::<PyModule>());
        if let Some(place) = module.and_then(|module| module_location(module.bind(self.py))) {
            return Ok(place);
        }
        Ok(match reference.kind() {
            Kind::Global | Kind::Closure => {
                short_path(self.py, &location(self.resolution.function(self.py))?.0)
            }
            Kind::Builtin => "builtins".into(),
            _ => String::new(),
        })
    }

    /// What is wrong with the first read of a chain that fails.
    fn fault(&self, reference: Reference<'_>) -> PyResult<String> {
        let name = reference.name();
        let (Step::Attribute { .. }, Some(base), Some(missing)) =
            (reference.read().step, self.base(reference), name.last_attribute())
        else {
            if reference.kind() == Kind::Local || self.base(reference).is_some() {
                return Ok(format!("'{name}' stands for something that does not exist"));
            }
            let function = self.resolution.function(self.py);
            let variables = function.getattr("__code__")?.getattr("co_varnames");
            let scopes = [variables, function.getattr("__globals__"), function.getattr("__builtins__")];
            let hint = nearest::hint(&name.to_string(), scopes.into_iter().flat_map(nearest::strings));
            return Ok(format!("'{name}' is not defined{hint}"));
        };
        let candidates = base.value().map(|value| nearest::attribute_names(value.bind(self.py)));
        let hint = nearest::hint(missing, candidates.unwrap_or_default());
        Ok(format!("{} has no attribute '{missing}'{hint}", base.name()))
    }
}
