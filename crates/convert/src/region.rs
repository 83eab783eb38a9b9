//! The variables that a part of a function uses, and the attributes and items that it stores to.

use std::collections::BTreeMap;
use std::fmt;

use livescope_activity::{AccessId, Mode, ScopeKind};
use livescope_anno::{Id, NodeId};
use livescope_syntax::{Constant, Kind, mangle};

use crate::Program;

/// Builtins that read the variables of their caller.
const FRAME_READERS: [&str; 5] = ["dir", "eval", "exec", "locals", "vars"];

/// A variable that exists outside the region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable<'a> {
    /// Mangled.
    pub name: &'a str,
    /// One of its accesses. The implicit `__class__` has none.
    pub access: Option<AccessId>,
    /// Otherwise it is in a cell.
    pub is_global: bool,
    pub is_read: bool,
    /// Stored or deleted.
    pub is_written: bool,
}

/// One step from an object to an attribute or an item.
#[derive(Clone, Debug)]
pub(crate) enum Step<'a> {
    /// Mangled.
    Attribute(String),
    Literal(Constant),
    Key(Variable<'a>),
    Computed,
}

/// `root.a[0][k]`
pub(crate) struct Path<'a> {
    pub root: Variable<'a>,
    pub steps: Vec<Step<'a>>,
}

impl Program {
    /// The variables from outside `roots` that those subtrees use, sorted by name. Subtrees in `holes`, which is
    /// sorted, are skipped.
    pub(crate) fn variables(&self, roots: &[NodeId], holes: &[NodeId]) -> Vec<Variable<'_>> {
        let (Some(&first), Some(&last)) = (roots.iter().min(), roots.iter().max()) else { return Vec::new() };
        let inside = first..=self.outline.last(last);
        let mut found = BTreeMap::new();
        let mut add = |id: AccessId, is_implicit_read: bool| {
            let Some(mut variable) = self.variable(id) else { return };
            variable.is_read |= is_implicit_read;
            variable.is_written &= !is_implicit_read;
            // The scope of the top of the tree has the root as its node, and no region includes that.
            if !inside.contains(&self.activity.scopes()[self.activity.owner(&self.activity[id])].node) {
                let known: &mut Variable<'_> = found.entry(variable.name).or_insert(variable);
                known.is_read |= variable.is_read;
                known.is_written |= variable.is_written;
            }
        };
        let mut needs_class = false;
        for &root in roots {
            for (node, id) in self.accesses_under(root, holes) {
                add(id, false);
                match self.variable(id).filter(|it| it.is_global).map(|it| it.name) {
                    Some("super") => {
                        needs_class |= self.has_class_cell(root);
                        let receiver = self.receiver(node).and_then(|it| self.variable_at(it)?.access);
                        receiver.into_iter().for_each(|id| add(id, true));
                    }
                    Some(name) if FRAME_READERS.contains(&name) => {
                        self.bindings_at(node).for_each(|id| add(id, true))
                    }
                    _ => {}
                }
            }
        }
        if needs_class {
            let class = Variable {
                name: "__class__",
                access: None,
                is_global: false,
                is_read: false,
                is_written: false,
            };
            found.entry(class.name).or_insert(class);
        }
        found.into_values().collect()
    }

    /// The variables of the function around `roots` that its nested functions write, if `roots` make any call.
    pub(crate) fn written_by_closures(&self, roots: &[NodeId]) -> Vec<Variable<'_>> {
        let Some(&first) = roots.first().filter(|_| self.activity.graphs().len() > 2) else {
            return Vec::new();
        };
        if !self.nodes_under(roots).any(|node| self.tree.kind(node) == Kind::Call) {
            return Vec::new();
        }
        let (function, scopes) = (self.function_at(first), self.activity.scopes());
        let is_written_elsewhere = |&(_, id): &(NodeId, AccessId)| {
            let (access, owner) = (&self.activity[id], self.activity.owner(&self.activity[id]));
            let is_own = scopes[owner].node == function && scopes[owner].kind == ScopeKind::Function;
            access.is_write() && is_own && access.frame() != owner
        };
        self.accesses_under(function, &[])
            .filter(is_written_elsewhere)
            .filter_map(|(_, id)| self.variable(id))
            .collect()
    }

    /// The attributes and items that `roots` store to or delete.
    pub(crate) fn stored_members(&self, roots: &[NodeId]) -> impl Iterator<Item = NodeId> {
        let accesses = roots.iter().flat_map(|&root| self.accesses_under(root, &[]));
        accesses
            .filter(|&(_, id)| self.activity[id].is_write() && self.activity[id].slot().is_none())
            .map(|it| it.0)
    }

    /// The path that an expression spells, if it starts at a variable.
    pub(crate) fn path(&self, mut node: NodeId) -> Option<Path<'_>> {
        let (tree, mut steps) = (&self.tree, Vec::new());
        while tree.kind(node) != Kind::Name {
            steps.push(match tree.kind(node) {
                Kind::Attribute => {
                    let name = self.identifier(node)?;
                    let mangled = self.private_class_at(node).and_then(|class| mangle(class, name));
                    Step::Attribute(mangled.unwrap_or_else(|| name.into()))
                }
                Kind::Subscript => self.key(self.child(node, "slice")?),
                _ => return None,
            });
            node = self.child(node, "value")?;
        }
        steps.reverse();
        Some(Path { root: self.variable_at(node)?, steps })
    }

    /// The first parameter of the function around `node`, which `super()` reads.
    pub(crate) fn receiver(&self, node: NodeId) -> Option<NodeId> {
        let arguments = self.child(self.function_at(node), "args")?;
        self.child(arguments, "posonlyargs").or_else(|| self.child(arguments, "args"))
    }

    /// Whether a function at `node` is inside a class, so that it may use `super()`.
    pub(crate) fn has_class_cell(&self, node: NodeId) -> bool {
        self.free_variables.iter().any(|name| name == "__class__")
            || self.outline.ancestors(node).any(|it| self.tree.kind(it) == Kind::ClassDef)
    }

    pub(crate) fn variable_at(&self, name: NodeId) -> Option<Variable<'_>> {
        self.variable(self.accesses_under(name, &[]).next()?.1)
    }

    pub(crate) fn nodes_under(&self, roots: &[NodeId]) -> impl Iterator<Item = NodeId> {
        roots.iter().flat_map(|&root| root.index()..=self.outline.last(root).index()).map(NodeId::from_index)
    }

    /// The accesses in a subtree, but not in `holes`.
    pub(crate) fn accesses_under(
        &self,
        root: NodeId,
        holes: &[NodeId],
    ) -> impl Iterator<Item = (NodeId, AccessId)> {
        let mut next = self.accesses.partition_point(|it| it.0 < root);
        std::iter::from_fn(move || {
            loop {
                let (node, id) = *self.accesses.get(next).filter(|it| it.0 <= self.outline.last(root))?;
                let before = holes[..holes.partition_point(|&hole| hole <= node)].last();
                let Some(&hole) = before.filter(|&&hole| self.outline.contains(hole, node)) else {
                    next += 1;
                    return Some((node, id));
                };
                next = self.accesses.partition_point(|it| it.0 <= self.outline.last(hole));
            }
        })
    }

    /// `None` for an attribute or an item.
    pub(crate) fn variable(&self, id: AccessId) -> Option<Variable<'_>> {
        let access = &self.activity[id];
        let slot = access.slot()?;
        let (name, scope) = self.activity.slot(slot);
        let name = &self.activity.symbols()[name];
        let is_free =
            || self.free_variables.iter().any(|free| free == name) && !self.declared_globals.contains(&slot);
        Some(Variable {
            name,
            access: Some(id),
            is_global: scope.index() == 0 && !is_free(),
            is_read: access.mode == Mode::Read,
            is_written: access.is_write(),
        })
    }

    fn key(&self, node: NodeId) -> Step<'_> {
        let negated = || self.tree.constant(self.tree.negated_operand(node)?)?.negated();
        let literal = self.tree.constant(node).cloned().or_else(negated).filter(|it| *it != Constant::Other);
        let variable = || self.variable_at(node).filter(|_| self.tree.kind(node) == Kind::Name);
        literal.map(Step::Literal).or_else(|| variable().map(Step::Key)).unwrap_or(Step::Computed)
    }

    /// An access of each variable that `locals()` at `node` would give.
    fn bindings_at(&self, node: NodeId) -> impl Iterator<Item = AccessId> {
        let function = self.function_at(node);
        let accesses = self.accesses_under(function, &[]).map(|(_, id)| id);
        accesses.filter(move |&id| {
            let (access, scopes) = (&self.activity[id], self.activity.scopes());
            let is_directly_inside =
                scopes[access.scope].node == function && scopes[access.scope].kind == ScopeKind::Function;
            is_directly_inside && self.variable(id).is_some_and(|it| !it.is_global)
        })
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.root.name)?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Attribute(name) => write!(out, ".{name}"),
            Step::Literal(literal) => write!(out, "[{literal}]"),
            Step::Key(variable) => write!(out, "[{}]", variable.name),
            Step::Computed => out.write_str("[...]"),
        })
    }
}
