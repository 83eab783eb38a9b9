//! The [`Details`] being collected, before the reads have ids.

use std::ops::Range;

use ahash::{AHashMap, AHashSet};
use livescope_activity::builder::{AccessId, AccessKey, Built};
use livescope_syntax::{Position, Symbol};

use crate::{Argument, Call, Callee, Details, Membership, Rebound, ValueId};

#[derive(Default)]
pub(super) struct Findings {
    pub calls: Vec<FoundCall>,
    pub arguments: Vec<AccessKey>,
    pub memberships: Vec<(AccessKey, AccessId)>,
    pub attributes: Vec<Symbol>,
    pub stored: Vec<AccessId>,
    pub escaping_results: Vec<AccessId>,
    pub plain_definitions: Vec<Symbol>,
    pub import_positions: Vec<Position>,
    /// The constants that have been used as keys or arguments.
    pub literals: AHashMap<ValueId, AccessKey>,
}

pub(super) struct FoundCall {
    pub callee: FoundCallee,
    /// In [`Findings::arguments`]. The last of them have the names in `keywords`.
    pub arguments: Range<usize>,
    pub keywords: Vec<Symbol>,
    pub is_starred: bool,
}

#[derive(Clone, Copy)]
pub(super) enum FoundCallee {
    Access(AccessId),
    Method(Symbol),
}

impl Findings {
    pub fn into_details(mut self, built: &Built) -> Details {
        // An access may have several uses, as in `f(x := a)` or where the compiler has copied a call into two
        // branches. No single use then describes it.
        let used_once = |access: AccessId| built.read_ids[access].filter(|_| built.uses[access] == 1);
        let argument = |key: &AccessKey| match *key {
            AccessKey::Literal(literal) => Argument::Literal(literal),
            AccessKey::Read(access) => used_once(access).map_or(Argument::Computed, Argument::Read),
            AccessKey::Computed => Argument::Computed,
        };
        let calls = self.calls.into_iter().filter_map(|call| {
            let all = &self.arguments[call.arguments];
            let (positional, named) = all.split_at(all.len() - call.keywords.len());
            let is_only_call =
                !matches!(call.callee, FoundCallee::Access(callee) if used_once(callee).is_none());
            let argument = |key| if is_only_call { argument(key) } else { Argument::Computed };
            Some(Call {
                callee: match call.callee {
                    FoundCallee::Access(access) => Callee::Read(built.read_ids[access]?),
                    FoundCallee::Method(name) => Callee::Method(name),
                },
                arguments: positional.iter().map(argument).collect(),
                keywords: call.keywords.into_iter().zip(named.iter().map(argument)).collect(),
                is_starred: call.is_starred,
            })
        });
        let memberships = self.memberships.iter().filter_map(|(key, container)| {
            Some(Membership { key: argument(key), container: used_once(*container)? })
        });
        let mut seen = AHashSet::new();
        self.attributes.retain(|&name| seen.insert(name));
        Details {
            calls: calls.collect(),
            memberships: memberships.collect(),
            attributes: self.attributes,
            stored: self.stored.iter().filter_map(|&access| built.read_ids[access]).collect(),
            escaping_results: self
                .escaping_results
                .iter()
                .filter_map(|&access| built.read_ids[access])
                .collect(),
            rebound: built
                .rebound
                .iter()
                .map(|&(name, is_global)| Rebound { name, is_free: !is_global })
                .collect(),
            plain_definitions: self.plain_definitions,
            import_positions: self.import_positions,
            ..Details::default()
        }
    }
}
