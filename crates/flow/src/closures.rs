//! Finds the nested functions and generator expressions that do not escape, so that it is known when they run.
//!
//! ```python
//! max(rows, key=lambda v: v * k)  # runs during this statement, and never again
//! def helper(): return k          # runs where it is called, if `helper` is used for nothing else
//! callbacks.append(lambda: k)     # escapes: it may read `k` at any later time
//! ```

use std::collections::BTreeSet;
use std::iter::successors;

use livescope_activity::{Access, Activity, Mode, ScopeId, ScopeKind};
use livescope_anno::{Annotations, Id, NodeId, Table};
use livescope_syntax::{Kind, Tree};

use crate::VariableId;
use crate::variables::Variables;

/// Builtins that use up their first argument before they return.
const CONSUMERS: [&str; 11] =
    ["all", "any", "dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple"];
/// Builtins that call their `key` and do not keep it.
const KEY_CALLERS: [&str; 3] = ["max", "min", "sorted"];
/// Builtins through which a local variable can be read without naming it.
const FRAME_READERS: [&str; 4] = ["eval", "exec", "locals", "vars"];
/// An escape spreads from helper to helper. After this many passes, all are assumed to escape.
const MAX_PASSES: usize = 8;

/// When the code of a frame may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runs {
    AnyTime,
    WhereCreated,
    /// Where this variable is read.
    WhereCalled(VariableId),
}

pub(crate) struct Closures<'a> {
    activity: &'a Activity,
    /// By the scope of each frame.
    pub runs: Table<ScopeId, Runs>,
    /// For each variable that holds a helper, the variables of the same function that the helper reads.
    helper_reads: Table<VariableId, Vec<VariableId>>,
}

impl<'a> Closures<'a> {
    pub fn of(tree: &Tree, activity: &'a Activity, variables: &Variables) -> Self {
        let runs = Table::filled(Runs::AnyTime, activity.scopes().len());
        let mut this =
            Self { activity, runs, helper_reads: Table::filled(Vec::new(), variables.variables.len()) };
        // Most trees have two graphs: the top, and one function.
        if activity.graphs().len() <= 2 {
            return this;
        }
        let syntax = Syntax::of(tree, activity, variables);
        for graph in activity.graphs().values() {
            this.runs[graph.scope()] = syntax.classify(graph.scope());
        }
        this.mark_escaping_helpers(&syntax);
        for graph in activity.graphs().values() {
            let Runs::WhereCalled(helper) = this.runs[graph.scope()] else { continue };
            let owner = variables.variables[helper].owner;
            let reads = graph.accesses().filter(|&at| is_read(&activity.accesses()[at]));
            let read = reads.filter_map(|at| variables.accesses[at].0);
            this.helper_reads[helper].extend(read.filter(|&id| variables.variables[id].owner == owner));
            this.helper_reads[helper].sort_unstable();
            this.helper_reads[helper].dedup();
        }
        this
    }

    /// Whether `frame`, or a frame between it and `owner`, may run at any time.
    pub fn escapes(&self, frame: ScopeId, owner: ScopeId) -> bool {
        let scopes = self.activity.scopes();
        let outward = successors(Some(frame), |&it| scopes[it].parent.map(|parent| scopes[parent].frame()));
        outward.take_while(|&it| it != owner).any(|it| self.runs[it] == Runs::AnyTime)
    }

    /// The variables that calling `variable` may read, through other helpers too.
    pub fn read_by_calling(&self, variable: VariableId) -> BTreeSet<VariableId> {
        let (mut found, mut waiting) = (BTreeSet::new(), self.helper_reads[variable].clone());
        while let Some(id) = waiting.pop() {
            if found.insert(id) {
                waiting.extend(&self.helper_reads[id]);
            }
        }
        found
    }

    fn mark_escaping_helpers(&mut self, syntax: &Syntax<'_>) {
        let variables = syntax.variables;
        let mut definitions = Table::filled(Vec::new(), variables.variables.len());
        for (frame, &runs) in self.runs.iter() {
            if let Runs::WhereCalled(helper) = runs {
                definitions[helper].push(frame);
            }
        }
        for pass in 0.. {
            let mut has_changed = false;
            // A helper usually calls earlier ones, so going backwards needs fewer passes.
            for (access, &(variable, _)) in self.activity.accesses().iter().zip(&variables.accesses).rev() {
                let Some(id) = variable.filter(|&id| !definitions[id].is_empty() && is_read(access)) else {
                    continue;
                };
                let is_confined =
                    |owner| !self.escapes(access.frame(), owner) && syntax.is_only_called(access.node);
                if pass >= MAX_PASSES || !variables.variables[id].owner.is_some_and(is_confined) {
                    definitions[id].drain(..).for_each(|frame| self.runs[frame] = Runs::AnyTime);
                    has_changed = true;
                }
            }
            if !has_changed {
                break;
            }
        }
    }
}

fn is_read(access: &Access) -> bool {
    matches!(access.mode, Mode::Read | Mode::Delete)
}

/// Answers questions about where a node stands in the tree.
struct Syntax<'a> {
    tree: &'a Tree,
    activity: &'a Activity,
    variables: &'a Variables,
    parents: Table<NodeId, NodeId>,
    has_yield: Table<NodeId, bool>,
    variable_at: Annotations<VariableId>,
    reads_frames: bool,
}

impl<'a> Syntax<'a> {
    fn of(tree: &'a Tree, activity: &'a Activity, variables: &'a Variables) -> Self {
        let mut parents = Table::filled(tree.root(), tree.nodes().len());
        let mut has_yield = Table::filled(false, tree.nodes().len());
        for node in tree.nodes().rev() {
            has_yield[node] = matches!(tree.kind(node), Kind::Yield | Kind::YieldFrom);
            for child in tree.children(node) {
                parents[child] = node;
                has_yield[node] |= has_yield[child];
            }
        }
        let mut variable_at = Annotations::new();
        for (access, &(variable, _)) in activity.accesses().iter().zip(&variables.accesses) {
            if let Some(id) = variable {
                variable_at.set(access.node, id);
            }
        }
        let reads_frames = FRAME_READERS.iter().any(|name| tree.symbols().find(name).is_some());
        Self { tree, activity, variables, parents, has_yield, variable_at, reads_frames }
    }

    /// When a frame runs, assuming that a helper's variable is only called.
    fn classify(&self, frame: ScopeId) -> Runs {
        let (tree, scope) = (self.tree, &self.activity.scopes()[frame]);
        let (node, parent) = (scope.node, self.parents[scope.node]);
        let name = match (scope.kind, tree.kind(node)) {
            (ScopeKind::Comprehension, _) if self.is_consumed(node) => return Runs::WhereCreated,
            // Calling a generator function does not run it.
            (ScopeKind::Function, _) if self.has_yield[node] => None,
            (ScopeKind::Function, Kind::Lambda) if self.is_only_called(node) => return Runs::WhereCreated,
            (ScopeKind::Function, Kind::Lambda) if tree.kind(parent) == Kind::Assign => {
                tree.children(parent).next().filter(|_| tree.children(parent).count() == 2)
            }
            (ScopeKind::Function, Kind::FunctionDef) => {
                tree.children_in(node, "decorator_list").next().is_none().then_some(node)
            }
            _ => None,
        };
        let is_local = |&id: &VariableId| {
            let holder = self.variables.variables[id].scope;
            Some(holder) == scope.parent && self.activity.scopes()[holder].kind == ScopeKind::Function
        };
        let variable = name.and_then(|name| self.variable_at.get(name).copied()).filter(is_local);
        variable.filter(|_| !self.reads_frames).map_or(Runs::AnyTime, Runs::WhereCalled)
    }

    /// `node(...)` or `max(..., key=node)`
    fn is_only_called(&self, node: NodeId) -> bool {
        let (tree, parent) = (self.tree, self.parents[node]);
        match tree.kind(parent) {
            Kind::Call => tree.children(parent).next() == Some(node),
            Kind::Keyword => {
                tree.identifier(parent).is_some_and(|name| &tree.symbols()[name] == "key")
                    && self.calls_builtin(self.parents[parent], &KEY_CALLERS)
            }
            _ => false,
        }
    }

    /// `sum(node)`, `*node` or `", ".join(node)`
    fn is_consumed(&self, node: NodeId) -> bool {
        let (tree, parent) = (self.tree, self.parents[node]);
        let is_join = |callee| {
            tree.kind(callee) == Kind::Attribute
                && tree.identifier(callee).is_some_and(|name| &tree.symbols()[name] == "join")
                && tree.children(callee).all(|text| tree.kind(text) == Kind::Constant)
        };
        match tree.kind(parent) {
            Kind::Starred => true,
            // With more arguments, `max` returns one of them.
            Kind::Call if tree.children_in(parent, "args").eq([node]) => {
                self.calls_builtin(parent, &CONSUMERS) || tree.children_in(parent, "func").any(is_join)
            }
            _ => false,
        }
    }

    fn calls_builtin(&self, call: NodeId, names: &[&str]) -> bool {
        let callee = self.tree.children_in(call, "func").next().and_then(|it| self.variable_at.get(it));
        callee.map(|&id| &self.variables.variables[id]).is_some_and(|variable| {
            let is_unbound_here = variable.scope.index() == 0 && variable.owner.is_none();
            is_unbound_here && names.contains(&&self.activity.symbols()[variable.name])
        })
    }
}
