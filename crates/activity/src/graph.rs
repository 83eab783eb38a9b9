//! The control flow graph.

use std::ops::Range;

use livescope_anno::{Id, Table, define_id};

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
    ///
    /// This is Tarjan's algorithm on the reversed graph, with its stack on the heap.
    pub fn for_each_component(&self, mut visit: impl FnMut(&[BlockId])) {
        const UNSEEN: usize = 0;
        const DONE: usize = usize::MAX;
        // The lowest place in `open`, from 1, that a block is known to be reached from.
        let mut lowest = vec![UNSEEN; self.blocks.len()];
        let (mut open, mut path) = (Vec::new(), Vec::new());
        for start in self.blocks.ids() {
            let mut next = Some(start).filter(|start| lowest[start.index()] == UNSEEN);
            loop {
                if let Some(block) = next.take() {
                    open.push(block);
                    lowest[block.index()] = open.len();
                    path.push((block, open.len(), self.blocks[block].first_edge));
                }
                let Some((block, place, pending)) = path.last_mut() else { break };
                if let Some(edge) = pending.map(|edge| &self.edges[edge]) {
                    match lowest[edge.from.index()] {
                        UNSEEN => next = Some(edge.from),
                        other => {
                            (lowest[block.index()], *pending) = (lowest[block.index()].min(other), edge.next)
                        }
                    }
                    continue;
                }
                if lowest[block.index()] == *place {
                    visit(&open[*place - 1..]);
                    open.drain(*place - 1..).for_each(|member| lowest[member.index()] = DONE);
                }
                path.pop();
            }
        }
    }
}
