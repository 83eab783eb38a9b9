//! The annotations that the `qual_names` and `activity` passes give a node.

use livescope::activity::Role;
use livescope::anno::NodeId;
use livescope::syntax::Kind;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::findings::Findings;
use super::scope::Scope;
use crate::anno::{Key, KeySet};

const FACT_KEYS: KeySet = KeySet::of(&[Key::QualName, Key::IsLocal, Key::IsParameter, Key::IsModified]);

const ROLES: [(Role, Key); 7] = [
    (Role::Own, Key::Scope),
    (Role::Arguments, Key::ArgsScope),
    (Role::Condition, Key::CondScope),
    (Role::Iterate, Key::IterateScope),
    (Role::Body, Key::BodyScope),
    (Role::Orelse, Key::OrelseScope),
    (Role::Function, Key::ArgsAndBodyScope),
];

/// The keys of a node's name and facts.
pub fn name_keys(findings: &Findings, node: NodeId) -> KeySet {
    match findings.tree.kind(node) {
        Kind::Name | Kind::Arg => FACT_KEYS,
        _ => KeySet::default().with_if(Key::QualName, findings.activity.names().at(node).is_some()),
    }
}

/// The keys of a node's scopes.
pub fn scope_keys(findings: &Findings, node: NodeId) -> KeySet {
    let keys = findings.regions().at(node).flat_map(|(role, _)| ROLES.iter().find(|known| known.0 == role));
    keys.fold(KeySet::default(), |keys, &(_, key)| keys.with_if(key, true))
}

/// The annotation under one of those keys.
pub fn value<'py>(findings: &Bound<'py, Findings>, node: NodeId, key: Key) -> PyResult<Bound<'py, PyAny>> {
    let (py, Findings { tree, activity, names, .. }) = (findings.py(), findings.get());
    let facts = || activity.facts(node).unwrap_or_default();
    match key {
        Key::QualName => {
            names.at(py, tree, (activity.names(), activity.symbols()), node)?.into_bound_py_any(py)
        }
        Key::IsLocal => facts().is_local.into_bound_py_any(py),
        Key::IsParameter => facts().is_parameter.into_bound_py_any(py),
        Key::IsModified => facts().is_modified.into_bound_py_any(py),
        _ => {
            let found = findings.get().regions().at(node).filter(|&(role, _)| ROLES.contains(&(role, key)));
            found.last().map(|(_, region)| Scope::of(findings, region)).transpose()?.into_bound_py_any(py)
        }
    }
}
