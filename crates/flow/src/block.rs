//! What a compound statement takes, yields and carries: all that is needed to turn it into a function.

use livescope_activity::graph::BlockId;
use livescope_anno::{Id, NodeId};

use crate::frame::{Effect, Frame};
use crate::liveness::{self, Extent};
use crate::statement::Statement;
use crate::variables::Facts;
use crate::{Exit, Flow, VariableId};

/// How an `if`, `for`, `while`, `try`, `with` or `match` uses the function's variables. Lists are sorted by id.
///
/// ```python
/// for item in items:  # inputs: items, total
///     total += item   # carried: total
///     last = item     # outputs: last, total
/// return total, last  # maybe_unbound: last
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The block may read the value that the variable had on entry.
    pub inputs: Vec<VariableId>,
    /// Stored or deleted inside, perhaps by a nested function, and live afterwards.
    pub outputs: Vec<VariableId>,
    /// Of a loop: stored or deleted in an iteration, and a later one or the `else` block may read that value.
    pub carried: Vec<VariableId>,
    /// The outputs and carried variables that may be unbound on entry.
    pub maybe_unbound: Vec<VariableId>,
    /// Variables, outer ones too, through which an attribute or item is stored or deleted: `o` in `o[i + 1] = x`.
    pub mutated: Vec<VariableId>,
    /// The kinds of jump and yield that leave the block.
    pub exits: Vec<Exit>,
}

impl Flow {
    /// The `Block` of a compound statement, or `None` for any other node. The time is linear in its size.
    pub fn block(&self, statement: NodeId) -> Option<Block> {
        let exits = self.exits.get(statement)?.to_vec();
        let mut block = Block { exits, ..Block::default() };
        self.copies(statement).for_each(|copy| self.add_copy(copy, &mut block));
        let first = self.copies(statement).next()?;
        let frame = self.frames[first.frame].graph.scope();
        for list in [&mut block.inputs, &mut block.outputs, &mut block.carried] {
            list.retain(|&id| self[id].owner == Some(frame) && self.is_visible(first, id));
            sort_and_dedup(list);
        }
        block.mutated.retain(|&id| self.is_visible(first, id));
        sort_and_dedup(&mut block.mutated);
        let live = self.live_out(statement);
        block.outputs.retain(|id| live.binary_search(id).is_ok());
        let may_be_unbound = |&id: &VariableId| !self.is_bound_at(statement, |copy| &copy.facts, id);
        block.maybe_unbound =
            block.outputs.iter().chain(&block.carried).copied().filter(may_be_unbound).collect();
        sort_and_dedup(&mut block.maybe_unbound);
        Some(block)
    }

    /// Adds what one copy of the statement does. The caller then removes the outputs that are not live.
    fn add_copy(&self, copy: &Statement, block: &mut Block) {
        let frame = &self.frames[copy.frame];
        let extent = Extent { blocks: copy.first_block..=copy.last_block, effects: copy.effects.clone() };
        let read = liveness::solve(frame, &extent, self.variables.variables.len(), |_, _| {});
        read[0].for_each_in(0..u32::MAX, |index| block.inputs.push(VariableId::from_index(index as usize)));

        // A closure that was created earlier may run anywhere in the block.
        let mut written_any_time: Vec<_> = self.shared_on_entry(copy, Facts::nested_writes).collect();
        let mut read_any_time: Vec<_> = self.shared_on_entry(copy, Facts::nested_reads).collect();
        for &effect in &frame.effects[copy.effects.clone()] {
            match effect {
                Effect::Store(id, _) | Effect::Delete(id) => block.outputs.push(id),
                Effect::NestedStore(id, _) | Effect::NestedDelete(id) => written_any_time.push(id),
                Effect::Mutate(id) => block.mutated.push(id),
                Effect::NestedRead(id) => read_any_time.push(id),
                _ => {}
            }
        }
        block.outputs.extend(&written_any_time);

        let Some(head) = copy.loop_head else { return };
        sort_and_dedup(&mut read_any_time);
        let read_again = &read[head.index() - copy.first_block.index()];
        let repeated = blocks_reaching_head(frame, head, copy.last_block);
        let written =
            repeated.iter().flat_map(|&at| &frame.effects[frame.effects_of(at)]).filter_map(|effect| {
                if let Effect::Store(id, _) | Effect::Delete(id) = *effect { Some(id) } else { None }
            });
        let is_read = |id: &VariableId| {
            read_again.contains(id.index() as u32) || read_any_time.binary_search(id).is_ok()
        };
        block.carried.extend(written.chain(written_any_time).filter(is_read));
    }
}

/// The blocks of a loop after which another iteration may start. The loop ends before `end`.
fn blocks_reaching_head(frame: &Frame, head: BlockId, end: BlockId) -> Vec<BlockId> {
    let mut is_found = vec![false; end.index() - head.index()];
    let (mut found, mut waiting) = (Vec::new(), vec![head]);
    while let Some(block) = waiting.pop() {
        for edge in frame.graph.incoming(block).filter(|edge| (head..end).contains(&edge.from)) {
            if !std::mem::replace(&mut is_found[edge.from.index() - head.index()], true) {
                found.push(edge.from);
                waiting.push(edge.from);
            }
        }
    }
    found
}

fn sort_and_dedup(variables: &mut Vec<VariableId>) {
    variables.sort_unstable();
    variables.dedup();
}
