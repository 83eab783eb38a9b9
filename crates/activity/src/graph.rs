//! The control flow graph.
//!
//! - A *frame* is code that runs at a time of its own: the top of the tree, a function, a generator expression
//!   or a lazy annotation. Each has one [`Graph`]. Class bodies and other comprehensions run in the frame
//!   around them.
//! - A *basic block* is a list of [`Event`]s that happen one after another.
//!
//! ```python
//! def f(a):        # block 0: parameter a, read a    true to 1, false to 2
//!     if a:
//!         a = g()  # block 1: read g, store a        next to 2
//!     return a     # block 2: read a                 return to the exit
//! ```
//!
//! An exception may strike at any point of any block. It follows the block's [`EdgeKind::Raise`] edge, and
//! leaves the frame if there is none. A `finally` block has one copy for each way into it, so an event may be
//! in a graph more than once.

use std::iter::successors;
use std::ops::Range;

use livescope_anno::{Id, NodeId, Table, define_id};

use crate::{AccessId, ScopeId};

define_id! {
    /// The [`Graph`] of one frame. The graph of a nested frame has a lower id than the one around it.
    pub struct GraphId;
}

define_id! {
    /// A basic block of a [`Graph`]. Only an edge that goes round a loop leads to a block that is not later.
    pub struct BlockId;
}

define_id! {
    struct EdgeId;
}

/// One thing that happens in a basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A name is read, stored, deleted or declared.
    Access(AccessId),
    /// The end of `except E as e` deletes `e`. The access is the store that bound it.
    Unbind(AccessId),
    /// A nested frame is made. It may run at any time from here on.
    Defer(GraphId),
    /// A statement starts.
    Enter(NodeId),
    /// A statement is done. That of a jump comes just before its edge.
    Leave(NodeId),
    /// A `for` or `while` statement is about to decide on another iteration.
    Iterate(NodeId),
    /// The variables of a class body become the attributes of the class.
    MakeClass(ScopeId),
}

/// Why control goes from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EdgeKind {
    /// It simply goes on.
    Next,
    /// A test holds, a pattern or a handler matches, or an iterator has another item.
    True,
    /// The opposite of `True`.
    False,
    /// The end of a loop's body leads back to its head.
    Loop,
    /// `break`, also on its way out of a `finally` block.
    Break,
    /// `continue`, also on its way out of a `finally` block.
    Continue,
    /// `return`, also on its way out of a `finally` block.
    Return,
    /// An exception. Unlike the others, this edge may be taken from any point of its block.
    Raise,
}

/// A way from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// Where it starts.
    pub from: BlockId,
    /// Where it leads.
    pub to: BlockId,
    /// When it is taken.
    pub kind: EdgeKind,
}

/// The control flow graph of one frame.
#[derive(Clone, Debug)]
pub struct Graph {
    scope: ScopeId,
    /// The accesses of this frame and of those nested in it.
    pub(crate) accesses: Range<usize>,
    /// The most loops that lie around any one block.
    pub(crate) loop_depth: usize,
    blocks: Table<BlockId, BasicBlock>,
    edges: Table<EdgeId, LinkedEdge>,
    events: Vec<Event>,
}

#[derive(Clone, Debug)]
struct BasicBlock {
    /// Its events end where those of the next block start.
    first_event: u32,
    first_in: Option<EdgeId>,
    first_out: Option<EdgeId>,
}

#[derive(Clone, Debug)]
struct LinkedEdge {
    edge: Edge,
    next_in: Option<EdgeId>,
    next_out: Option<EdgeId>,
}

impl Graph {
    /// The scope whose code this is.
    pub fn scope(&self) -> ScopeId {
        self.scope
    }

    /// The first block.
    pub fn entry(&self) -> BlockId {
        BlockId::from_index(0)
    }

    /// The last block, which is empty. The end of the code leads there, as does every `return`, and every
    /// `raise` that is not inside a `try` or a `with`.
    pub fn exit(&self) -> BlockId {
        BlockId::from_index(self.blocks.len() - 1)
    }

    /// Every block, in order. Some may be out of the entry's reach.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + use<> {
        self.blocks.ids()
    }

    /// What happens in a block, in order.
    #[inline]
    pub fn events(&self, block: BlockId) -> &[Event] {
        &self.events[self.event_range(block)]
    }

    /// The edges that lead to a block.
    #[inline]
    pub fn incoming(&self, block: BlockId) -> impl Iterator<Item = Edge> {
        successors(self.blocks[block].first_in, |&id| self.edges[id].next_in).map(|id| self.edges[id].edge)
    }

    /// The edges that leave a block.
    #[inline]
    pub fn outgoing(&self, block: BlockId) -> impl Iterator<Item = Edge> {
        successors(self.blocks[block].first_out, |&id| self.edges[id].next_out).map(|id| self.edges[id].edge)
    }

    /// The most loops that lie around any one block. Each `for` of a comprehension is a loop.
    pub fn loop_depth(&self) -> usize {
        self.loop_depth
    }

    /// The indices of the accesses of this frame, and of the frames nested in it.
    pub fn accesses(&self) -> Range<usize> {
        self.accesses.clone()
    }

    pub(crate) fn new(scope: ScopeId) -> Self {
        Self {
            scope,
            accesses: 0..0,
            loop_depth: 0,
            blocks: Table::with_capacity(16),
            edges: Table::with_capacity(16),
            events: Vec::with_capacity(64),
        }
    }

    pub(crate) fn add_block(&mut self) -> BlockId {
        self.blocks.push(BasicBlock {
            first_event: self.events.len() as u32,
            first_in: None,
            first_out: None,
        })
    }

    /// Adds an event to the last block.
    #[inline]
    pub(crate) fn add_event(&mut self, event: Event) {
        self.events.push(event);
    }

    pub(crate) fn add_edge(&mut self, from: BlockId, to: BlockId, kind: EdgeKind) {
        let id = self.edges.next_id();
        let (next_in, next_out) =
            (self.blocks[to].first_in.replace(id), self.blocks[from].first_out.replace(id));
        self.edges.push(LinkedEdge { edge: Edge { from, to, kind }, next_in, next_out });
    }

    /// Adds a copy of some blocks and of the edges among them. Returns what gives the copy of each.
    pub(crate) fn copy_blocks(&mut self, blocks: Range<usize>) -> impl Fn(BlockId) -> BlockId + use<> {
        let offset = self.blocks.len() - blocks.start;
        let copy_of = move |block: BlockId| BlockId::from_index(block.index() + offset);
        let mut edges = Vec::new();
        for block in blocks.clone().map(BlockId::from_index) {
            let events = self.event_range(block);
            self.add_block();
            self.events.extend_from_within(events);
            edges.extend(self.outgoing(block).filter(|edge| blocks.contains(&edge.to.index())));
        }
        for Edge { from, to, kind } in edges {
            self.add_edge(copy_of(from), copy_of(to), kind);
        }
        copy_of
    }

    #[inline]
    fn event_range(&self, block: BlockId) -> Range<usize> {
        let next = self.blocks.values().get(block.index() + 1);
        self.blocks[block].first_event as usize
            ..next.map_or(self.events.len(), |next| next.first_event as usize)
    }
}
