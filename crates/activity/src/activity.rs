//! Everything that a tree does with names.

use std::ops::{Index, Range};

use livescope_anno::{Annotations, NodeId, Table};
use livescope_qual_names::Names;
use livescope_syntax::{Symbol, Symbols, Tree};

use crate::access::{AccessId, Source, Target};
use crate::graph::{Graph, GraphId};
use crate::scopes::{Scopes, SlotId, top};
use crate::{Access, Import, Mode, Options, Scope, ScopeId, Usage, order, places, walk};

/// Every use of a name in a tree, with its scope and whether a store may come first.
pub struct Activity {
    pub(crate) names: Names,
    pub(crate) symbols: Symbols,
    pub(crate) scopes: Scopes,
    pub(crate) accesses: Table<AccessId, Access>,
    pub(crate) by_node: Annotations<AccessId>,
    pub(crate) imports: Vec<Import>,
    pub(crate) graphs: Table<GraphId, Graph>,
    /// Every access, each after those that its value is made from.
    pub(crate) order: Vec<AccessId>,
    /// The accesses of a live function's body.
    pub(crate) body: Option<Range<usize>>,
}

/// What is known of one use of a variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// Something in the tree binds it, as seen from here. This is true of parameters too.
    pub is_local: bool,
    /// It is a parameter of this function or of one around it.
    pub is_parameter: bool,
    /// Some path from the function's entry stores to it or deletes it.
    pub is_modified: bool,
}

impl Activity {
    /// Analyses any tree. Each outermost function in it counts as being called on its own.
    pub fn of(tree: &Tree) -> Self {
        Self::with_options(tree, Options::default())
    }

    /// Analyses a tree that runs as `options` say.
    pub fn with_options(tree: &Tree, options: Options<'_>) -> Self {
        let mut activity = tree.with_ast(|root| walk::walk(tree, root, options));
        activity.bind_variables();
        activity.order = order::evaluation_order(&activity.accesses, &mut activity.scopes.slots);
        activity.mark_unfollowed_aliases_as_escaping();
        places::find_modified(&mut activity);
        activity
    }

    /// The qualified names of the tree.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The tree's identifiers, followed by their mangled forms.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// Every access, in the order of evaluation.
    pub fn accesses(&self) -> &[Access] {
        self.accesses.values()
    }

    /// Every scope, outer ones first.
    pub fn scopes(&self) -> &Table<ScopeId, Scope> {
        &self.scopes.scopes
    }

    /// The control flow graph of each frame. The last is that of the top of the tree.
    pub fn graphs(&self) -> &Table<GraphId, Graph> {
        &self.graphs
    }

    /// The mangled name of a variable, and the scope that owns it.
    #[doc(hidden)]
    pub fn slot(&self, slot: SlotId) -> (Symbol, ScopeId) {
        (self.scopes.slots[slot].name, self.scopes.slots[slot].scope)
    }

    /// Whether the variable is in a class's namespace, so that the global is read while it is unbound.
    #[doc(hidden)]
    pub fn is_class_member(&self, slot: SlotId) -> bool {
        self.scopes.is_class_member(slot)
    }

    /// The access of the variable that a chain of attributes and items starts from: `a` for `a.b[i + 1]`.
    pub fn root(&self, mut access: AccessId) -> AccessId {
        while let Target::Attribute { base, .. } | Target::Item { base, .. } = self.accesses[access].target {
            access = base;
        }
        access
    }

    /// The scope that owns the variable at the root of an access. For a name from outside it is the top.
    pub fn owner<'a>(&'a self, mut access: &'a Access) -> ScopeId {
        while let Target::Attribute { base, .. } | Target::Item { base, .. } = access.target {
            access = &self.accesses[base];
        }
        access.slot().map_or(top(), |slot| self.scopes.slots[slot].scope)
    }

    /// The facts of a `Name` or `arg` node.
    pub fn facts(&self, node: NodeId) -> Option<Facts> {
        let access = &self.accesses[*self.by_node.get(node)?];
        let slot = &self.scopes.slots[access.slot()?];
        let is_local = slot.scope != top() || access.frame == top() && self.scopes.binds(top(), slot.name);
        Some(Facts { is_local, is_parameter: slot.is_parameter, is_modified: access.is_modified })
    }

    /// Gives each access of a variable its slot, and each slot with a single binding the source of its value.
    fn bind_variables(&mut self) {
        for id in self.accesses.ids() {
            let access = &mut self.accesses[id];
            let is_write = access.is_write();
            let Target::Variable { name, slot, source } = &mut access.target else { continue };
            let found = *slot.insert(self.scopes.look_up(access.scope, *name));
            // A class member that is not yet bound reads as a global, so one binding does not tell its value.
            let can_follow = is_write && !self.scopes.is_class_member(found);
            let variable = &mut self.scopes.slots[found];
            variable.is_parameter |= access.mode == Mode::Parameter;
            if is_write {
                let is_only = variable.last_write.replace(id).is_none() && !variable.is_parameter;
                variable.source =
                    if is_only && can_follow && variable.scope != top() { *source } else { Source::Computed };
            }
        }
    }

    /// In `x = a`, the value of `a` is lost from sight unless that is the only binding of `x`.
    pub(crate) fn mark_unfollowed_aliases_as_escaping(&mut self) {
        for id in self.accesses.ids() {
            if let Target::Variable { slot: Some(slot), source: Source::Alias(read), .. } =
                self.accesses[id].target
                && !matches!(self.scopes.slots[slot].source, Source::Alias(_))
            {
                self.accesses[read].usage = Usage::Escapes;
            }
        }
    }
}

impl Index<AccessId> for Activity {
    type Output = Access;

    #[inline]
    fn index(&self, access: AccessId) -> &Access {
        &self.accesses[access]
    }
}
