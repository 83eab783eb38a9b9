//! The names that one region reads, writes and declares.

use std::collections::BTreeSet;
use std::ops::Range;

use livescope_anno::Id;
use livescope_qual_names::{Name, NameId};
use livescope_syntax::{Kind, Tree};

use crate::{Access, Activity, Mode, RegionId, Regions, ScopeId, ScopeKind};

/// The names that a region uses. Those that belong to a scope nested in it are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Uses {
    /// Loaded, deleted, or declared `global` or `nonlocal`; also by the functions nested in it.
    pub read: BTreeSet<NameId>,
    /// Stored to or annotated. What a nested function stores does not count until it is called.
    pub modified: BTreeSet<NameId>,
    /// Modified, deleted, declared `nonlocal`, or a parameter.
    pub bound: BTreeSet<NameId>,
    /// `del x`
    pub deleted: BTreeSet<NameId>,
    /// `global x`
    pub globals: BTreeSet<NameId>,
    /// `nonlocal x`
    pub nonlocals: BTreeSet<NameId>,
    /// Read in an annotation.
    pub annotations: BTreeSet<NameId>,
    /// `def f(x)`
    pub parameters: BTreeSet<NameId>,
}

impl Regions {
    /// The names that `region` uses. `tree` and `activity` must be those that these regions were made from.
    pub fn uses(&self, region: RegionId, tree: &Tree, activity: &Activity) -> Uses {
        let (region, mut uses) = (&self[region], Uses::default());
        let (scope, frame) = (region.scope, activity.scopes()[region.scope].frame);
        let parameters =
            self.accesses_in(&region.parameters, activity).filter(|access| access.scope == scope);
        let rest = self
            .accesses_in(&region.nodes, activity)
            .filter(|access| !region.nested_body.contains(&access.node.index()));
        // Outer scopes have the lower ids.
        for access in parameters.chain(rest).filter(|access| activity.owner(access) <= scope) {
            let Some(name) = access.name else { continue };
            let (is_own, runs_here) = (access.scope <= scope, access.scope <= scope || access.frame == frame);
            let sets = [
                (
                    &mut uses.read,
                    matches!(access.mode, Mode::Read | Mode::Delete | Mode::Nonlocal)
                        || is_own && access.mode == Mode::Global,
                ),
                (&mut uses.modified, runs_here && matches!(access.mode, Mode::Store | Mode::Annotate)),
                (&mut uses.bound, is_own && !matches!(access.mode, Mode::Read | Mode::Global)),
                (&mut uses.deleted, runs_here && access.mode == Mode::Delete),
                (&mut uses.globals, is_own && access.mode == Mode::Global),
                (&mut uses.nonlocals, is_own && access.mode == Mode::Nonlocal),
                (&mut uses.annotations, access.mode == Mode::Read && self.in_annotation[access.node]),
                (&mut uses.parameters, access.mode == Mode::Parameter),
            ];
            for (set, belongs) in sets {
                set.extend(belongs.then_some(name));
            }
            if is_own && access.mode == Mode::Store {
                uses.modified.extend(object_under_construction(name, scope, tree, activity));
            }
        }
        uses
    }

    fn accesses_in<'a>(
        &self,
        nodes: &Range<usize>,
        activity: &'a Activity,
    ) -> impl Iterator<Item = &'a Access> {
        let all = activity.accesses();
        let first_from = |node| self.accesses.partition_point(|&index| all[index].node.index() < node);
        self.accesses[first_from(nodes.start)..first_from(nodes.end)].iter().map(move |&index| &all[index])
    }
}

/// In `pyct`, `self.a = 1` in the `__init__` of a class also modifies `self`.
fn object_under_construction(
    stored: NameId,
    scope: ScopeId,
    tree: &Tree,
    activity: &Activity,
) -> Option<NameId> {
    let (names, symbols, function) = (activity.names(), activity.symbols(), &activity.scopes()[scope]);
    let Name::Attribute { base, .. } = names[stored] else { return None };
    let is_constructor = tree.kind(function.node) == Kind::FunctionDef
        && &symbols[tree.identifier(function.node)?] == "__init__"
        && activity.scopes()[function.parent?].kind == ScopeKind::Class;
    (is_constructor && names[base] == Name::Symbol(symbols.find("self")?)).then_some(base)
}
