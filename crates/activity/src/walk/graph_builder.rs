//! Builds the graph of one frame, block by block in the order of the code.
//!
//! The target of a forward edge does not exist yet when the walk meets its start. Until it does, the edge is
//! an [`OpenEdge`]. Those of `break`, `continue`, `return` and exceptions wait in a list, from which the
//! statement that they lead to takes them.

use std::ops::Range;

use livescope_anno::Id;
use smallvec::{SmallVec, smallvec};

use crate::ScopeId;
use crate::graph::{BlockId, EdgeKind, Graph};

/// An edge that has a start and no target yet.
pub(super) type OpenEdge = (BlockId, EdgeKind);
pub(super) type OpenEdges = SmallVec<[OpenEdge; 4]>;

pub(super) struct GraphBuilder {
    pub graph: Graph,
    /// How many statements around this point see its exceptions: `try`, `with` and `except ... as`.
    pub handler_depth: usize,
    /// How many `finally` blocks this point is in.
    pub finally_depth: usize,
    loop_depth: usize,
    jumps: Vec<OpenEdge>,
}

/// A place in the list of waiting jumps. Those that come later are inside the statement that took it.
#[derive(Clone, Copy)]
pub(super) struct JumpMark(usize);

impl GraphBuilder {
    pub fn new(scope: ScopeId) -> Self {
        let mut graph = Graph::new(scope);
        graph.add_block();
        Self { graph, handler_depth: 0, finally_depth: 0, loop_depth: 0, jumps: Vec::new() }
    }

    /// Adds the exit. A `break` with no loop around it, as in a tree that is only a part of one, leads there too.
    pub fn finish(mut self) -> Graph {
        let mut edges = self.go_on();
        edges.extend(self.jumps.drain(..));
        self.start(edges);
        self.graph
    }

    /// Starts a block, to which `edges` lead.
    pub fn start(&mut self, edges: impl IntoIterator<Item = OpenEdge>) -> BlockId {
        let block = self.graph.add_block();
        self.connect(edges, block);
        if self.handler_depth > 0 {
            self.jumps.push((block, EdgeKind::Raise));
        }
        block
    }

    pub fn connect(&mut self, edges: impl IntoIterator<Item = OpenEdge>, to: BlockId) {
        edges.into_iter().for_each(|(from, kind)| self.graph.add_edge(from, to, kind));
    }

    /// An edge from the end of the current block. There is none if nothing leads to that block and it is
    /// only what follows a jump.
    pub fn edge(&self, kind: EdgeKind) -> OpenEdges {
        let block = self.current();
        let follows_jump = block != self.graph.entry()
            && self.graph.events(block).is_empty()
            && self.graph.incoming(block).next().is_none();
        if follows_jump { SmallVec::new() } else { smallvec![(block, kind)] }
    }

    pub fn go_on(&self) -> OpenEdges {
        self.edge(EdgeKind::Next)
    }

    /// The `True` and the `False` edge from the current block.
    pub fn fork(&self) -> [OpenEdges; 2] {
        [EdgeKind::True, EdgeKind::False].map(|kind| self.edge(kind))
    }

    /// Goes on in a new block.
    pub fn split(&mut self) -> BlockId {
        self.start(self.go_on())
    }

    /// Ends the current block with a jump. What follows is out of reach.
    pub fn jump(&mut self, kind: EdgeKind) {
        self.jump_from(self.edge(kind));
        self.start([]);
    }

    pub fn jump_from(&mut self, edges: OpenEdges) {
        // Under a handler, every block has its edge for exceptions already.
        let is_new = |&(_, kind): &OpenEdge| kind != EdgeKind::Raise || self.handler_depth == 0;
        self.jumps.extend(edges.into_iter().filter(is_new));
    }

    pub fn mark(&self) -> JumpMark {
        JumpMark(self.jumps.len())
    }

    /// Takes the jumps of one kind that were made since `mark`.
    pub fn take_jumps(&mut self, JumpMark(mark): JumpMark, kind: EdgeKind) -> OpenEdges {
        self.jumps.extract_if(mark.., |jump| jump.1 == kind).collect()
    }

    /// Starts the head of a loop.
    pub fn open_loop(&mut self) -> BlockId {
        self.loop_depth += 1;
        self.graph.loop_depth = self.graph.loop_depth.max(self.loop_depth);
        self.split()
    }

    /// Leads the current block back to `head`.
    pub fn close_loop(&mut self, head: BlockId) {
        self.loop_depth -= 1;
        self.connect(self.edge(EdgeKind::Loop), head);
    }

    /// Adds a copy of `blocks`, to which `edges` lead, and goes on in the copy of the last. `jumps` are those
    /// that the blocks make.
    pub fn start_copy(&mut self, blocks: Range<usize>, jumps: &[OpenEdge], edges: OpenEdges) {
        let copy_of = self.graph.copy_blocks(blocks.clone());
        self.connect(edges, copy_of(BlockId::from_index(blocks.start)));
        self.jumps.extend(jumps.iter().map(|&(from, kind)| (copy_of(from), kind)));
    }

    pub fn jumps_since(&self, JumpMark(mark): JumpMark) -> OpenEdges {
        self.jumps[mark..].into()
    }

    pub fn current(&self) -> BlockId {
        self.graph.exit()
    }
}
