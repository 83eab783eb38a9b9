//! Statements, branches and argument lists, and the names that each one uses.
//!
//! A *region* is a range of nodes whose names are summed up together. A node has a region for each *role*:
//!
//! ```python
//! while a > b:  # Condition: reads a and b
//!     a -= 1    # Body: reads and modifies a
//! else:
//!     c = a     # Orelse: reads a and modifies c
//! ```

use std::ops::Range;

use ahash::AHashMap;
use livescope_anno::{Id, NodeId, Table, define_id};
use livescope_syntax::{Kind, Tree};

use crate::scopes::top;
use crate::{Activity, ScopeId, ScopeKind};

define_id! {
    /// A [`Region`]. A parent has a lower id than its children.
    pub struct RegionId;
}

/// A piece of code whose names are summed up together: what `pyct` calls a scope.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Region {
    /// The region around it.
    pub parent: Option<RegionId>,
    /// The function, class or top in which it runs.
    pub scope: ScopeId,
    /// The region that is the whole of that scope. It may be this one.
    pub whole: RegionId,
    /// Nodes are numbered parents first, so a subtree or a block is a range.
    pub(crate) nodes: Range<usize>,
    /// The body of a definition, which does not run with its header.
    pub(crate) nested_body: Range<usize>,
    /// A function's `arguments`: its parameters belong to it, and their defaults do not.
    pub(crate) parameters: Range<usize>,
}

/// What a [`Region`] is to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The node itself. For a definition that is its header, and for `arguments` the parameters.
    Own,
    /// The arguments of a call.
    Arguments,
    /// The test of an `if` or a `while`.
    Condition,
    /// The target of a `for`.
    Iterate,
    /// The main block. That of a `with` includes its items.
    Body,
    /// The `else` block.
    Orelse,
    /// The parameters and the body of a function.
    Function,
}

/// The regions of a tree. [`Regions::uses`] sums one up, in time linear in its size.
#[derive(Clone, Debug)]
pub struct Regions {
    pub(crate) regions: Table<RegionId, Region>,
    /// In the order of their nodes.
    roles: Vec<(NodeId, Role, RegionId)>,
    /// Indices of the activity's accesses, in the order of their nodes.
    pub(crate) accesses: Vec<usize>,
    pub(crate) in_annotation: Table<NodeId, bool>,
}

impl Regions {
    /// Divides up the tree that `activity` was made from. The first region is all of it.
    pub fn of(tree: &Tree, activity: &Activity) -> Self {
        let count = tree.nodes().len();
        let mut ends = Table::filled(0, count);
        for node in tree.nodes().rev() {
            ends[node] = tree.children(node).last().map_or(node.index() + 1, |last| ends[last]);
        }
        let mut accesses: Vec<_> = (0..activity.accesses().len()).collect();
        accesses.sort_by_key(|&index| activity.accesses()[index].node);
        let mut regions = Table::new();
        let whole = regions.next_id();
        regions.push(Region {
            parent: None,
            scope: top(),
            whole,
            nodes: 0..count,
            nested_body: 0..0,
            parameters: 0..0,
        });
        let blocks = activity
            .scopes()
            .iter()
            .filter(|(_, scope)| matches!(scope.kind, ScopeKind::Function | ScopeKind::Class));
        let mut divider = Divider {
            tree,
            ends,
            around: Table::filled(whole, count),
            scopes: blocks.map(|(id, scope)| (scope.node, id)).collect(),
            found: Self { regions, roles: Vec::new(), accesses, in_annotation: Table::filled(false, count) },
        };
        tree.nodes().for_each(|node| divider.node(node));
        divider.found.roles.sort_by_key(|&(node, ..)| node);
        divider.found
    }

    /// The regions that belong to a node.
    pub fn at(&self, node: NodeId) -> impl Iterator<Item = (Role, RegionId)> {
        let from = &self.roles[self.roles.partition_point(|&(owner, ..)| owner < node)..];
        from.iter().take_while(move |&&(owner, ..)| owner == node).map(|&(_, role, region)| (role, region))
    }
}

impl std::ops::Index<RegionId> for Regions {
    type Output = Region;

    fn index(&self, region: RegionId) -> &Region {
        &self.regions[region]
    }
}

struct Divider<'a> {
    tree: &'a Tree,
    /// The index just past each node's subtree.
    ends: Table<NodeId, usize>,
    /// The innermost region that holds each node.
    around: Table<NodeId, RegionId>,
    scopes: AHashMap<NodeId, ScopeId>,
    found: Regions,
}

impl Divider<'_> {
    fn node(&mut self, node: NodeId) {
        let (tree, outer) = (self.tree, self.around[node]);
        let kind = tree.kind(node);
        for child in tree.children(node) {
            self.around[child] = outer;
            self.found.in_annotation[child] = self.found.in_annotation[node];
        }
        if matches!(kind, Kind::Arg | Kind::AnnAssign | Kind::FunctionDef | Kind::AsyncFunctionDef) {
            for annotation in tree.children_in(node, "annotation").chain(tree.children_in(node, "returns")) {
                self.found.in_annotation[annotation] = true;
            }
        }
        if kind.is_statement() || matches!(kind, Kind::Lambda | Kind::WithItem) {
            let own = self.add(outer, node.index()..self.ends[node]);
            self.found.roles.push((node, Role::Own, own));
            let has_blocks =
                ["body", "cases"].iter().any(|field| tree.children_in(node, field).next().is_some());
            if !has_blocks || self.scopes.contains_key(&node) {
                tree.children(node).for_each(|child| self.around[child] = own);
            }
            if let Some(&scope) = self.scopes.get(&node) {
                self.found.regions[own].nested_body = self.span(node, &["body"]);
                self.definition(node, scope);
            }
        }
        match kind {
            Kind::Call => _ = self.part(node, outer, &["args", "keywords"], Some(Role::Arguments)),
            Kind::With | Kind::AsyncWith => _ = self.part(node, outer, &["items", "body"], Some(Role::Body)),
            Kind::If | Kind::While => {
                let test = self.part(node, outer, &["test"], Some(Role::Condition));
                self.give_own(node, "test", test);
                self.branches(node);
            }
            Kind::For | Kind::AsyncFor => {
                let header = self.part(node, outer, &["target", "iter"], None);
                self.give_own(node, "iter", header);
                self.part(node, outer, &["target"], Some(Role::Iterate));
                self.branches(node);
            }
            _ => {}
        }
    }

    fn branches(&mut self, node: NodeId) {
        self.part(node, self.around[node], &["body"], Some(Role::Body));
        self.part(node, self.around[node], &["orelse"], Some(Role::Orelse));
    }

    fn definition(&mut self, node: NodeId, scope: ScopeId) {
        let whole = self.part(node, self.around[node], &["body"], None);
        let parameters = self.span(node, &["args"]);
        let region = &mut self.found.regions[whole];
        (region.scope, region.whole, region.parameters) = (scope, whole, parameters.clone());
        if self.tree.kind(node) == Kind::ClassDef {
            return;
        }
        self.found.roles.push((node, Role::Function, whole));
        let arguments = self.add(whole, 0..0);
        self.found.regions[arguments].parameters = parameters;
        self.give_own(node, "args", arguments);
        let body = self.part(node, whole, &["body"], Some(Role::Body));
        if self.tree.kind(node) == Kind::Lambda {
            self.give_own(node, "body", body);
        }
    }

    /// A region for the nodes in some fields that follow one another.
    fn part(&mut self, node: NodeId, parent: RegionId, fields: &[&str], role: Option<Role>) -> RegionId {
        let (tree, region) = (self.tree, self.add(parent, self.span(node, fields)));
        fields
            .iter()
            .flat_map(|field| tree.children_in(node, field))
            .for_each(|child| self.around[child] = region);
        self.found.roles.extend(role.map(|role| (node, role, region)));
        region
    }

    /// A lambda keeps the region of its own header.
    fn give_own(&mut self, node: NodeId, field: &str, region: RegionId) {
        let child = self.tree.children_in(node, field).find(|&child| self.tree.kind(child) != Kind::Lambda);
        self.found.roles.extend(child.map(|child| (child, Role::Own, region)));
    }

    fn add(&mut self, parent: RegionId, nodes: Range<usize>) -> RegionId {
        let Region { scope, whole, .. } = self.found.regions[parent];
        self.found.regions.push(Region {
            parent: Some(parent),
            scope,
            whole,
            nodes,
            nested_body: 0..0,
            parameters: 0..0,
        })
    }

    fn span(&self, node: NodeId, fields: &[&str]) -> Range<usize> {
        let mut children = fields.iter().flat_map(|field| self.tree.children_in(node, field));
        children.next().map_or(0..0, |first| first.index()..self.ends[children.last().unwrap_or(first)])
    }
}
