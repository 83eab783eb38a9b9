//! What is live and what is bound around a statement.

use std::iter::successors;
use std::ops::Range;

use livescope_activity::ScopeId;
use livescope_activity::graph::BlockId;
use livescope_anno::{Id, NodeId, SharedSet, define_id};

use crate::frame::{Effect, Frame, FrameId};
use crate::variables::Facts;
use crate::{Flow, VariableId};

define_id! {
    /// A [`Statement`].
    pub(crate) struct StatementId;
}

/// One occurrence of a statement in the graph. A `finally` block is copied for each way into it.
pub(crate) struct Statement {
    pub node: NodeId,
    /// The function, class or top whose body it is in.
    pub scope: ScopeId,
    pub frame: FrameId,
    /// Every block between these two belongs to the statement.
    pub first_block: BlockId,
    pub last_block: BlockId,
    pub loop_head: Option<BlockId>,
    pub effects: Range<usize>,
    pub next_copy: Option<StatementId>,
    /// The facts on entry; `None` if no path leads here.
    pub facts: Option<SharedSet>,
    /// The facts at its end, or just before its jump.
    pub facts_after: Option<SharedSet>,
    pub live_before: SharedSet,
    pub live_after: SharedSet,
}

/// Picks the facts at the start or at the end of a statement.
type FactsAt = fn(&Statement) -> &Option<SharedSet>;

impl Statement {
    /// A statement that starts at the next effect added to `frame`.
    pub fn new(node: NodeId, scope: ScopeId, id: FrameId, block: BlockId, frame: &Frame) -> Self {
        Self {
            node,
            scope,
            frame: id,
            first_block: block,
            last_block: block,
            loop_head: None,
            effects: frame.effects.len()..frame.effects.len(),
            next_copy: None,
            facts: None,
            facts_after: None,
            live_before: SharedSet::new(0),
            live_after: SharedSet::new(0),
        }
    }
}

/// These return variables sorted by id, and none for a node that is not a statement.
impl Flow {
    /// The variables that may be read, from the start of a statement on, before they are stored again.
    ///
    /// Names from outside the function count too. One that the function stores to is always live.
    pub fn live_in(&self, statement: NodeId) -> Vec<VariableId> {
        self.collect(statement, |copy, found| self.add_live(copy, &copy.live_before, found))
    }

    /// The same, after the statement: at its end, and wherever a jump or an exception inside it leads.
    pub fn live_out(&self, statement: NodeId) -> Vec<VariableId> {
        self.live_after(statement, true)
    }

    /// The same, but only at the statement's end. For a jump, that is at its target.
    pub fn live_at_end(&self, statement: NodeId) -> Vec<VariableId> {
        self.live_after(statement, false)
    }

    fn live_after(&self, statement: NodeId, follows_jumps: bool) -> Vec<VariableId> {
        self.collect(statement, |copy, found| {
            let (frame, mut live) = (&self.frames[copy.frame], copy.live_after.clone());
            let blocks = (copy.first_block.index()..copy.last_block.index()).map(BlockId::from_index);
            for edge in blocks.take_while(|_| follows_jumps).flat_map(|block| frame.graph.outgoing(block)) {
                if edge.to <= copy.first_block || edge.to > copy.last_block {
                    live.union_with(&frame.live_in[edge.to.index()]);
                }
            }
            for effect in &frame.effects[copy.effects.clone()] {
                if let Effect::NestedRead(id) = effect {
                    live.insert(id.index() as u32);
                }
            }
            self.add_live(copy, &live, found);
        })
    }

    /// The variables that may be bound when a statement starts: the function's own, and those from outside that
    /// it stores to. There are none if no path leads to the statement.
    pub fn defined_in(&self, statement: NodeId) -> Vec<VariableId> {
        self.collect(statement, |copy, found| {
            let Some(facts) = &copy.facts else { return };
            found.extend(self.own(copy).filter(|(_, of)| facts.has_any(of.definitions())).map(|(id, _)| id));
            found.extend(&self.frames[copy.frame].outer_written);
        })
    }

    /// The function's own variables that are bound on every path to a statement. There are none if no path
    /// leads to it.
    pub fn surely_bound_in(&self, statement: NodeId) -> Vec<VariableId> {
        self.surely_bound(statement, |copy| &copy.facts)
    }

    /// The same, at the end of a statement, or for a jump just before it is taken.
    pub fn surely_bound_out(&self, statement: NodeId) -> Vec<VariableId> {
        self.surely_bound(statement, |copy| &copy.facts_after)
    }

    fn surely_bound(&self, statement: NodeId, at: FactsAt) -> Vec<VariableId> {
        let own = self.copies(statement).take(1).flat_map(|copy| self.own(copy));
        own.map(|(id, _)| id).filter(|&id| self.is_bound_at(statement, at, id)).collect()
    }

    pub(crate) fn is_bound_at(&self, statement: NodeId, at: FactsAt, variable: VariableId) -> bool {
        let mut states = self.copies(statement).filter_map(|copy| at(copy).as_ref()).peekable();
        states.peek().is_some() && states.all(|facts| is_bound(self[variable].facts, facts))
    }

    pub(crate) fn copies(&self, node: NodeId) -> impl Iterator<Item = &Statement> {
        let ids = successors(self.first_copies.get(node).copied(), |&id| self.statements[id].next_copy);
        ids.map(|id| &self.statements[id])
    }

    /// The variables that `add` finds for any copy of a statement.
    pub(crate) fn collect(
        &self,
        node: NodeId,
        mut add: impl FnMut(&Statement, &mut Vec<VariableId>),
    ) -> Vec<VariableId> {
        let mut found = Vec::new();
        self.copies(node).for_each(|copy| add(copy, &mut found));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The variables of the statement's own scope, with the indexes of their facts.
    fn own(&self, copy: &Statement) -> impl Iterator<Item = (VariableId, Facts)> {
        let in_scope = self.variables.in_scope[copy.scope].iter();
        in_scope.filter(|&&id| self[id].owner.is_some()).map(|&id| (id, self[id].facts))
    }

    /// The frame's variables for which any fact that `nested` selects holds when the statement starts.
    pub(crate) fn shared_on_entry(
        &self,
        copy: &Statement,
        nested: fn(Facts) -> Range<u32>,
    ) -> impl Iterator<Item = VariableId> {
        self.frames[copy.frame]
            .shared
            .iter()
            .copied()
            .filter(move |&id| copy.facts.as_ref().is_some_and(|facts| facts.has_any(nested(self[id].facts))))
    }

    /// The variables of comprehensions and of other class bodies are in the same frame, but in another scope.
    pub(crate) fn is_visible(&self, copy: &Statement, variable: VariableId) -> bool {
        successors(Some(copy.scope), |&scope| self.parents[scope]).any(|scope| scope == self[variable].scope)
    }

    /// Adds `live`, plus what other frames may read at any time. Variables that are not in scope are left out.
    fn add_live(&self, copy: &Statement, live: &SharedSet, found: &mut Vec<VariableId>) {
        let mut add = |id: VariableId| found.extend(self.is_visible(copy, id).then_some(id));
        live.for_each_in(0..u32::MAX, |index| add(VariableId::from_index(index as usize)));
        self.shared_on_entry(copy, Facts::nested_reads).for_each(&mut add);
        self.frames[copy.frame].always_live.iter().copied().for_each(add);
    }
}

/// Whether `facts` rule out that a variable is unbound.
pub(crate) fn is_bound(of: Facts, facts: &SharedSet) -> bool {
    !(facts.contains(of.unbound()) || of.is_shared && facts.contains(of.nested_deletion()))
}
