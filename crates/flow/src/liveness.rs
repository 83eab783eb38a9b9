//! Liveness: a backward analysis whose state is the set of variables that may be read before they are stored.
//!
//! It can be run on one statement alone, which gives the variables that the statement itself may read.
//! A closure that escapes counts here as one read, where it is created; [`crate::statement`] adds its later reads.
//!
//! ```python
//! x = 1     # live before: c
//! if c:     # live before: c, x   confined to this statement: c
//!     x = 2
//! print(x)  # live before: x
//! ```

use std::ops::{Range, RangeInclusive};

use livescope_activity::graph::{BlockId, EdgeKind};
use livescope_anno::{Id, SharedSet};

use crate::frame::{Effect, Frame};

/// A contiguous part of a frame. It may start and end in the middle of a block.
pub(crate) struct Extent {
    pub blocks: RangeInclusive<BlockId>,
    pub effects: Range<usize>,
}

/// What is live at the start of each block of `extent`, if nothing outside it reads anything.
///
/// `visit` is called with each effect, and what is live just after it.
pub(crate) fn solve(
    frame: &Frame,
    extent: &Extent,
    variable_count: usize,
    visit: impl FnMut(Effect, &SharedSet),
) -> Vec<SharedSet> {
    let (first, last) = (extent.blocks.start().index(), extent.blocks.end().index());
    let nothing = SharedSet::new(variable_count as u32);
    let mut solver = Solver { frame, extent, at_start: vec![nothing.clone(); last + 1 - first], nothing };
    let has_loop = (first + 1..=last).map(BlockId::from_index).any(|block| is_loop_head(frame, block));
    while has_loop && solver.sweep(|_, _| {}) {}
    solver.sweep(visit);
    solver.at_start
}

struct Solver<'a> {
    frame: &'a Frame,
    extent: &'a Extent,
    at_start: Vec<SharedSet>,
    nothing: SharedSet,
}

impl Solver<'_> {
    /// Goes through the blocks once, last first, and returns whether more became live at the head of a loop.
    fn sweep(&mut self, mut visit: impl FnMut(Effect, &SharedSet)) -> bool {
        let (frame, extent, mut has_grown) = (self.frame, self.extent, false);
        let first = extent.blocks.start().index();
        for block in (first..=extent.blocks.end().index()).rev().map(BlockId::from_index) {
            let (mut live, mut in_handler) = (self.nothing.clone(), &self.nothing);
            let is_inside = |to: BlockId| to.index() > first && to <= *extent.blocks.end();
            for edge in frame.graph.outgoing(block).filter(|edge| is_inside(edge.to)) {
                let there = &self.at_start[edge.to.index() - first];
                live.union_with(there);
                if edge.kind == EdgeKind::Raise {
                    in_handler = there;
                }
            }
            let Range { start, end } = frame.effects_of(block);
            for &effect in
                frame.effects[start.max(extent.effects.start)..end.min(extent.effects.end)].iter().rev()
            {
                visit(effect, &live);
                match effect {
                    Effect::Read(id, _) | Effect::NestedRead(id) => live.insert(id.index() as u32),
                    Effect::ReadAll => _ = live.union_with(&frame.owned_set),
                    // An exception may be raised just before the store, so what the handler reads stays live.
                    Effect::Store(id, _) | Effect::Delete(id) if !in_handler.contains(id.index() as u32) => {
                        live.remove_range(id.index() as u32..id.index() as u32 + 1);
                    }
                    _ => {}
                }
            }
            let known = &mut self.at_start[block.index() - first];
            has_grown |= is_loop_head(frame, block) && known.union_with(&live);
            *known = live;
        }
        has_grown
    }
}

fn is_loop_head(frame: &Frame, block: BlockId) -> bool {
    frame.graph.incoming(block).any(|edge| edge.from >= block)
}
