//! Which variables must survive a staged statement.

use std::collections::BTreeSet;

use livescope_activity::{Mode, ScopeKind};
use livescope_anno::NodeId;
use livescope_flow::{Error, Flow, VariableId};

use crate::Program;
use crate::outline::Jump;
use crate::region::Variable;

/// The variables that may be read later.
#[derive(Clone, Debug, Default)]
pub(crate) struct Live {
    variables: BTreeSet<VariableId>,
    is_everything: bool,
}

impl Live {
    pub fn everything() -> Self {
        Self { variables: BTreeSet::new(), is_everything: true }
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.variables.extend(&other.variables);
        self.is_everything |= other.is_everything;
        self
    }

    fn of(variables: Vec<VariableId>) -> Self {
        Self { variables: variables.into_iter().collect(), is_everything: false }
    }
}

/// Where a variable may be read without having been bound, seen from a region that binds it on some paths only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UnboundRead {
    Nowhere,
    /// In or before the region, so only a later turn of a loop gets there.
    InLaterTurn,
    /// With the read, unless the variable outlives the function.
    After(Option<NodeId>),
}

#[derive(Clone, Copy)]
pub(crate) struct Liveness<'a> {
    program: &'a Program,
    flow: &'a Flow,
}

impl Program {
    pub(crate) fn liveness(&self) -> Result<Liveness<'_>, &Error> {
        let flow = self.flow.get_or_init(|| Flow::of(&self.tree, &self.activity));
        Ok(Liveness { program: self, flow: flow.as_ref()? })
    }
}

impl Liveness<'_> {
    /// Variables that are not those of the function at `node` outlive it, so they are always live.
    pub fn is_live(self, variable: &Variable<'_>, node: NodeId, live: &Live) -> bool {
        live.is_everything || self.own(variable, node).is_none_or(|id| live.variables.contains(&id))
    }

    /// At the end of a statement, or at the target of a jump.
    pub fn after(self, statement: NodeId) -> Live {
        Live::of(self.flow.live_at_end(statement))
    }

    /// At the targets of the jumps under `roots`.
    pub fn after_jumps(self, roots: &[NodeId]) -> Live {
        let jumping = roots.iter().filter(|&&root| self.program.outline.exits(root).has_jump());
        let nodes = jumping.flat_map(|root| self.program.nodes_under(std::slice::from_ref(root)));
        let jumps = nodes.filter(|&node| Jump::of(self.program.tree.kind(node)).is_some());
        Live::of(jumps.flat_map(|jump| self.flow.live_at_end(jump)).collect())
    }

    /// When a loop has decided to take another turn, before its target is assigned.
    pub fn before_turn(self, repeated: NodeId) -> Live {
        let program = self.program;
        let mut live =
            Live::of(program.child(repeated, "body").map(|it| self.flow.live_in(it)).unwrap_or_default());
        for (_, id) in
            program.child(repeated, "target").into_iter().flat_map(|it| program.accesses_under(it, &[]))
        {
            match self.flow.variable_of(id) {
                Some(variable) if program.activity[id].is_write() => _ = live.variables.remove(&variable),
                variable => live.variables.extend(variable),
            }
        }
        live
    }

    /// When a loop ends without a jump.
    pub fn after_last_turn(self, repeated: NodeId) -> Live {
        match self.program.child(repeated, "orelse") {
            _ if self.program.is_endless(repeated) => Live::default(),
            Some(first) => Live::of(self.flow.live_in(first)),
            None => self.after(repeated),
        }
    }

    /// The region ends with the subtree `root`. Exceptions are disregarded, since none may leave a traced branch.
    pub fn unbound_read(self, variable: &Variable<'_>, root: NodeId) -> UnboundRead {
        let program = self.program;
        let exact = program
            .flow_without_exceptions
            .get_or_init(|| Flow::assuming_no_exceptions(&program.tree, &program.activity));
        let (Some(id), Ok(exact)) = (self.own(variable, root), exact) else {
            return UnboundRead::After(None);
        };
        // `locals()` and `eval` read variables without an access, and must not find a made-up value.
        let reads_frame =
            ["locals", "vars", "eval", "exec"].iter().any(|it| program.tree.symbols().find(it).is_some());
        let reads = program.accesses.iter().filter(|&&(node, access)| {
            matches!(program.activity[access].mode, Mode::Read | Mode::Delete)
                && self.flow.variable_of(access) == Some(id)
                && !exact.is_surely_bound(node)
        });
        let mut reads = reads.map(|it| it.0).peekable();
        let otherwise = if reads_frame || reads.peek().is_some() {
            UnboundRead::InLaterTurn
        } else {
            UnboundRead::Nowhere
        };
        reads
            .find(|&node| node > program.outline.last(root))
            .map_or(otherwise, |read| UnboundRead::After(Some(read)))
    }

    /// Whether the variable is a parameter that nothing reads after the statement around `node`.
    pub fn is_dead_parameter(self, variable: &Variable<'_>, node: NodeId) -> bool {
        let program = self.program;
        let is_parameter =
            |id| program.activity.facts(program.activity[id].node).is_some_and(|it| it.is_parameter);
        let statement = program.outline.ancestors(node).find(|&it| program.tree.kind(it).is_statement());
        variable.access.is_some_and(is_parameter)
            && statement.is_some_and(|it| !self.is_live(variable, node, &Live::of(self.flow.live_out(it))))
    }

    fn own(self, variable: &Variable<'_>, node: NodeId) -> Option<VariableId> {
        let id = self.flow.variable_of(variable.access?)?;
        let scope = &self.program.activity.scopes()[self.flow[id].scope];
        let is_own = scope.kind == ScopeKind::Function && scope.node == self.program.function_at(node);
        is_own.then_some(id)
    }
}
