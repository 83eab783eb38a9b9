//! Reaching definitions and definite assignment, in one forward analysis.
//!
//! Its state is the set of [`Facts`](crate::variables::Facts) that are true on some path. "Unbound" is a fact
//! like any definition, so a variable is surely bound where that fact does not reach.
//!
//! ```python
//! def f(c):      # x: unbound
//!     if c:
//!         x = 1  # x: line 3
//!     return x   # x: unbound, or line 3
//! ```

use livescope_activity::graph::EdgeKind;
use livescope_anno::{Id, SharedSet};

use crate::frame::{Effect, Frame};
use crate::variables::Variables;

/// Calls `visit` with each effect that the entry can reach, and the facts just before it.
pub(crate) fn solve(
    frame: &Frame,
    variables: &Variables,
    may_raise: bool,
    visit: impl FnMut(Effect, &SharedSet),
) {
    let mut at_entry = SharedSet::new(variables.fact_count);
    frame.owned.iter().for_each(|&id| at_entry.insert(variables.variables[id].facts.unbound()));
    let mut solver = Solver {
        frame,
        variables,
        may_raise,
        at_entry,
        from_back_edges: vec![None; frame.graph.blocks().len()],
    };
    while frame.graph.loop_depth() > 0 && solver.sweep(|_, _| {}) {}
    solver.sweep(visit);
}

/// Adds `facts` to a set that is `None` while no path is known.
pub(crate) fn join(known: &mut Option<SharedSet>, facts: &SharedSet) {
    match known {
        Some(known) => _ = known.union_with(facts),
        None => *known = Some(facts.clone()),
    }
}

struct Solver<'a> {
    frame: &'a Frame,
    variables: &'a Variables,
    may_raise: bool,
    at_entry: SharedSet,
    /// For each loop head, the facts that arrived over its back edges in the last sweep.
    from_back_edges: Vec<Option<SharedSet>>,
}

impl Solver<'_> {
    /// Visits every block once, and returns whether a back edge carried a new fact to a loop head.
    ///
    /// Each sweep starts afresh, so that the sets of neighbouring blocks share most of their structure.
    fn sweep(&mut self, mut visit: impl FnMut(Effect, &SharedSet)) -> bool {
        let graph = &self.frame.graph;
        let (mut at_start, mut has_grown) = (vec![None; graph.blocks().len()], false);
        at_start[graph.entry().index()] = Some(self.at_entry.clone());
        for block in graph.blocks() {
            let Some(mut facts) = at_start[block.index()].take() else { continue };
            self.from_back_edges[block.index()].take().inspect(|again| _ = facts.union_with(again));
            at_start[block.index()] = Some(facts.clone());
            // A handler sees all that is true at any point of the block.
            let mut at_any_point =
                graph.outgoing(block).any(|edge| edge.kind == EdgeKind::Raise).then(|| facts.clone());
            for &effect in &self.frame.effects[self.frame.effects_of(block)] {
                visit(effect, &facts);
                if let Some(fact) = self.apply(effect, &mut facts) {
                    at_any_point.iter_mut().for_each(|set| set.insert(fact));
                }
            }
            for edge in graph.outgoing(block).filter(|edge| self.may_raise || edge.kind != EdgeKind::Raise) {
                let taken = at_any_point.as_ref().filter(|_| edge.kind == EdgeKind::Raise).unwrap_or(&facts);
                if edge.to <= block {
                    has_grown |=
                        at_start[edge.to.index()].clone().is_none_or(|mut head| head.union_with(taken));
                    join(&mut self.from_back_edges[edge.to.index()], taken);
                } else {
                    join(&mut at_start[edge.to.index()], taken);
                }
            }
        }
        has_grown
    }

    /// Returns the fact that the effect makes true.
    #[inline]
    fn apply(&self, effect: Effect, facts: &mut SharedSet) -> Option<u32> {
        let of = |id| self.variables.variables[id].facts;
        if let Effect::Store(id, _) | Effect::Delete(id) = effect {
            facts.remove_range(of(id).killed_by_write());
        }
        let fact = match effect {
            Effect::Store(_, definition) | Effect::NestedStore(_, definition) => {
                self.variables.fact_of(definition)
            }
            Effect::Delete(id) => of(id).unbound(),
            Effect::NestedDelete(id) => of(id).nested_deletion(),
            Effect::NestedRead(id) => of(id).nested_read(),
            _ => return None,
        };
        facts.insert(fact);
        Some(fact)
    }
}
