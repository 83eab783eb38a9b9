//! The control flow graph.

use std::ops::Range;

use livescope_anno::{Id, Table, define_id, for_each_component};
use smallvec::SmallVec;

define_id! {
    pub(crate) struct BlockId;
}

define_id! {
    struct EdgeId;
}

/// Accesses that run one after another.
pub(crate) struct Block {
    pub accesses: Range<usize>,
    /// The block stands for code that is also elsewhere in the graph, and only its stores count.
    pub is_summary: bool,
    first_edge: Option<EdgeId>,
}

struct Edge {
    from: BlockId,
    next: Option<EdgeId>,
}

pub(crate) struct Graph {
    pub blocks: Table<BlockId, Block>,
    edges: Table<EdgeId, Edge>,
}

impl Graph {
    pub fn new() -> Self {
        Self { blocks: Table::with_capacity(32), edges: Table::with_capacity(32) }
    }

    pub fn add_block(&mut self) -> BlockId {
        self.blocks.push(Block { accesses: 0..0, is_summary: false, first_edge: None })
    }

    pub fn add_edge(&mut self, from: BlockId, to: BlockId) {
        let next = self.blocks[to].first_edge;
        self.blocks[to].first_edge = Some(self.edges.push(Edge { from, next }));
    }

    pub fn predecessors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.blocks[block].first_edge, |&edge| self.edges[edge].next)
            .map(|edge| self.edges[edge].from)
    }

    /// Calls `visit` with each group of blocks that can reach one another, after all that lead to it.
    pub fn for_each_component(&self, mut visit: impl FnMut(&[BlockId])) {
        let block = |index: u32| BlockId::from_index(index as usize);
        let predecessors = |index| self.predecessors(block(index)).map(|from| from.index() as u32);
        for_each_component(self.blocks.len(), predecessors, |members| {
            visit(&members.iter().copied().map(block).collect::<SmallVec<[_; 8]>>());
        });
    }
}
