//! One read and its outcome.

use livescope_activity::{Read, ReadId, Reads};
use livescope_namespace::cpython::name_of;
use livescope_qual_names::{Name, QualName};
use livescope_syntax::Position;
use pyo3::prelude::*;

use super::Resolution;
use crate::{Kind, Outcome, Outcomes, Reason};

/// One read of a qualified name, with its value or the reason for having none.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub(super) resolution: &'a Resolution,
    pub(super) id: ReadId,
}

impl<'a> Reference<'a> {
    /// Its id among the analysis's reads.
    pub fn id(self) -> ReadId {
        self.id
    }

    /// What the code does here.
    pub fn read(self) -> &'a Read {
        &self.resolution.analysis().reads()[self.id]
    }

    /// The name, as written.
    pub fn name(self) -> QualName {
        self.resolution.analysis().reads().qual_name(self.id)
    }

    /// Where it starts in the file.
    pub fn position(self) -> Position {
        self.read().position
    }

    /// The position just after it.
    pub fn end(self) -> Position {
        self.read().end
    }

    /// The kind of variable at its root.
    pub fn kind(self) -> Kind {
        self.outcome().kind
    }

    /// The live object, if it is known.
    pub fn value(self) -> Option<&'a Py<PyAny>> {
        self.outcome().value.as_ref().ok()
    }

    /// The class of the value, where only that is known.
    pub fn class(self) -> Option<&'a Py<PyAny>> {
        self.outcome().class.as_ref()
    }

    /// Whether the value was found on the root's class, not on the object.
    pub fn via_type(self) -> bool {
        self.outcome().via_type()
    }

    /// Why there is no value.
    pub fn reason(self) -> Option<Reason> {
        self.outcome().value.as_ref().err().copied()
    }

    /// The fully qualified name, such as `["numpy", "linalg"]` for `np.linalg`.
    pub fn fqn(self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        Ok(fully_qualified_name(py, self.resolution.analysis().reads(), &self.resolution.outcomes, self.id))
    }

    fn outcome(self) -> &'a Outcome<Py<PyAny>> {
        &self.resolution.outcomes[self.id]
    }
}

/// The name of a resolved read, with its root replaced by the name of the object or its class.
pub fn fully_qualified_name(
    py: Python<'_>,
    reads: &Reads,
    outcomes: &Outcomes<Py<PyAny>>,
    read: ReadId,
) -> Option<Vec<String>> {
    outcomes[read].value.as_ref().ok()?;
    let (names, symbols) = (reads.names(), reads.symbols());
    let mut parts = Vec::new();
    for id in std::iter::successors(Some(read), |&id| reads[id].step.base()) {
        let Outcome { kind, value, class, .. } = &outcomes[id];
        let own_name =
            |object: &Bound<'_, PyAny>| name_of(object).map(|name| name.to_string_lossy().into_owned());
        parts.push(match (names[reads[id].name], value) {
            (Name::Attribute { name, .. }, Ok(_)) => symbols[name].into(),
            (Name::Item { key, .. }, Ok(_)) => format!("[{}]", names.qual_name(key, symbols)),
            _ => {
                let named = match value {
                    Ok(argument) if *kind == Kind::Parameter => own_name(&argument.bind(py).get_type()),
                    Ok(value) => own_name(value.bind(py)),
                    Err(_) => class.as_ref().and_then(|class| own_name(class.bind(py))),
                };
                parts.push(named.unwrap_or_else(|| reads.qual_name(id).to_string()));
                break;
            }
        });
    }
    parts.reverse();
    Some(parts)
}
