//! Which stores may come before which reads.

use livescope_anno::Table;

use crate::graph::Graph;
use crate::mark_set::MarkSet;

/// What one access means to the flow. A mark stands for "this place has been stored to".
#[derive(Clone, Copy, Default)]
pub(crate) struct Effect {
    pub tests: [Option<u32>; 2],
    pub sets: [Option<u32>; 2],
}

/// Calls `reached` with the index of each effect that tests a mark which some path to it sets.
///
/// A store is never undone, so inside a loop every store reaches every read, and one pass is enough.
pub(crate) fn propagate(graph: &Graph, effects: &[Effect], mut reached: impl FnMut(usize)) {
    let mut at_exit = Table::filled(MarkSet::default(), graph.blocks.len());
    graph.for_each_component(|members| {
        let entering = members.iter().flat_map(|&block| graph.predecessors(block));
        let mut marks = entering.fold(MarkSet::default(), |marks, from| marks.union(&at_exit[from]));
        let blocks = members.iter().map(|&block| &graph.blocks[block]);
        if members.len() > 1 {
            let in_loop = blocks.clone().flat_map(|block| &effects[block.accesses.clone()]);
            in_loop.flat_map(|effect| effect.sets).flatten().for_each(|mark| marks.insert(mark));
        }
        for block in blocks {
            for index in block.accesses.clone() {
                let Effect { tests, sets } = effects[index];
                if !block.is_summary && tests.into_iter().flatten().any(|mark| marks.contains(mark)) {
                    reached(index);
                }
                sets.into_iter().flatten().for_each(|mark| marks.insert(mark));
            }
        }
        members.iter().for_each(|&block| at_exit[block] = marks.clone());
    });
}
