//! Branches, loops and exceptions: the shape of the flow graph.

use std::mem;
use std::ops::Range;

use livescope_anno::NodeId;
use livescope_syntax::{Visitor, ast};

use super::{Expr, Stmt, Walker};
use crate::Mode;
use crate::access::Source;
use crate::graph::{BlockId, Graph};

pub(super) struct Flow {
    pub graph: Graph,
    current: BlockId,
    context: Context,
}

/// Where control goes when it does not go on.
#[derive(Clone, Copy, Default)]
struct Context {
    on_raise: Option<BlockId>,
    on_break: Option<BlockId>,
    on_continue: Option<BlockId>,
}

#[derive(Clone, Copy)]
pub(super) enum Jump {
    Break,
    Continue,
}

pub(super) struct TryParts<'a> {
    pub body: &'a [Stmt],
    pub handlers: &'a [ast::ExceptHandler<NodeId>],
    pub orelse: &'a [Stmt],
    pub is_star: bool,
}

impl Flow {
    pub fn new() -> Self {
        let mut graph = Graph::new();
        Self { current: graph.add_block(), graph, context: Context::default() }
    }
}

impl<'a> Walker<'a> {
    pub(super) fn either(&mut self, one: impl FnOnce(&mut Self), other: impl FnOnce(&mut Self)) {
        let fork = self.end_block();
        self.start_after([fork]);
        one(self);
        let first_end = self.end_block();
        self.start_after([fork]);
        other(self);
        let second_end = self.end_block();
        self.start_after([first_end, second_end]);
    }

    pub(super) fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let head = self.new_block();
        self.go_to(head);
        self.split();
        body(self);
        let end = self.end_block();
        self.flow.graph.add_edge(end, head);
        self.start_after([head]);
    }

    pub(super) fn any_loop(
        &mut self,
        test: Option<&'a Expr>,
        target: Option<&'a Expr>,
        body: &'a [Stmt],
        orelse: &'a [Stmt],
    ) {
        let (head, after) = (self.new_block(), self.new_block());
        self.go_to(head);
        self.visit_all(test);
        let tested = self.split();
        let context = Context { on_break: Some(after), on_continue: Some(head), ..self.flow.context };
        let outer = mem::replace(&mut self.flow.context, context);
        self.visit_all(target);
        self.visit_body(body);
        self.flow.context = outer;
        let end = self.end_block();
        self.flow.graph.add_edge(end, head);
        self.start_after([tested]);
        self.visit_body(orelse);
        self.go_to(after);
    }

    pub(super) fn match_cases(&mut self, node: &'a ast::StmtMatch<NodeId>) {
        self.visit_expr(&node.subject);
        let after = self.new_block();
        for case in &node.cases {
            // A capture stays when the guard fails.
            self.visit_pattern(&case.pattern);
            self.visit_all(case.guard.as_deref());
            let tested = self.split();
            self.visit_body(&case.body);
            self.end_at(Some(after));
            self.start_after([tested]);
        }
        self.go_to(after);
    }

    /// `__exit__` may swallow an exception from anywhere in the block.
    pub(super) fn with(&mut self, items: &'a [ast::WithItem<NodeId>], body: &'a [Stmt]) {
        let after = self.new_block();
        self.within(Context { on_raise: Some(after), ..self.flow.context }, |walker| {
            items.iter().for_each(|item| walker.visit_with_item(item));
            walker.visit_body(body);
        });
        self.go_to(after);
    }

    pub(super) fn try_finally(&mut self, parts: TryParts<'a>, cleanup: &'a [Stmt]) {
        if cleanup.is_empty() {
            return self.try_except(parts);
        }
        let outer = self.flow.context;
        let [entry, breaking, continuing] = [(); 3].map(|()| self.new_block());
        let context =
            Context { on_raise: Some(entry), on_break: Some(breaking), on_continue: Some(continuing) };
        self.within(context, |walker| walker.try_except(parts));
        let completed = self.end_block();
        let first = self.found.accesses.len();
        self.start(entry);
        self.visit_body(cleanup);
        self.end_block();
        // Each way out takes the cleanup's stores with it, but not those of the other ways in.
        let cleanup = first..self.found.accesses.len();
        for (from, to) in [(breaking, outer.on_break), (continuing, outer.on_continue)] {
            if let Some(to) = to {
                let summary = self.summary(from, cleanup.clone());
                self.flow.graph.add_edge(summary, to);
            }
        }
        let summary = self.summary(completed, cleanup);
        self.start_after([summary]);
    }

    fn try_except(&mut self, TryParts { body, handlers, orelse, is_star }: TryParts<'a>) {
        let (caught, after) = (self.new_block(), self.new_block());
        self.within(Context { on_raise: Some(caught), ..self.flow.context }, |walker| {
            walker.visit_body(body)
        });
        self.visit_body(orelse);
        self.end_at(Some(after));
        self.start(caught);
        for ast::ExceptHandler::ExceptHandler(handler) in handlers {
            self.visit_all(handler.type_.as_deref());
            let tested = self.split();
            let handle = |walker: &mut Self| {
                if let Some(name) = &handler.name {
                    walker.identifier(handler.range, name, Mode::Store, Source::Computed);
                }
                walker.visit_body(&handler.body);
            };
            if is_star {
                // The next `except*` runs too, even if this one raises.
                let next = self.new_block();
                self.within(Context { on_raise: Some(next), ..self.flow.context }, handle);
                self.go_to(next);
            } else {
                handle(self);
                self.end_at(Some(after));
                self.start_after([tested]);
            }
        }
        self.end_at(is_star.then_some(after));
        self.start(after);
    }

    /// Code that runs at some later time: from here on its stores may have happened.
    pub(super) fn later(&mut self, inside: impl FnOnce(&mut Self)) {
        let (before, first) = (self.end_block(), self.found.accesses.len());
        let outer = mem::take(&mut self.flow.context);
        self.start_after([]);
        inside(self);
        self.end_block();
        self.flow.context = outer;
        let summary = self.summary(before, first..self.found.accesses.len());
        self.start_after([summary]);
    }

    pub(super) fn jump(&mut self, jump: Jump) {
        self.end_at(match jump {
            Jump::Break => self.flow.context.on_break,
            Jump::Continue => self.flow.context.on_continue,
        });
        self.start_after([]);
    }

    /// `return` or `raise`. Either may get to a handler or a `finally`, as any block may.
    pub(super) fn leave(&mut self) {
        self.end_block();
        self.start_after([]);
    }

    fn within(&mut self, context: Context, inside: impl FnOnce(&mut Self)) {
        self.split();
        let outer = mem::replace(&mut self.flow.context, context);
        inside(self);
        self.split();
        self.flow.context = outer;
    }

    fn summary(&mut self, from: BlockId, accesses: Range<usize>) -> BlockId {
        let summary = self.new_block();
        let block = &mut self.flow.graph.blocks[summary];
        (block.accesses, block.is_summary) = (accesses, true);
        self.flow.graph.add_edge(from, summary);
        summary
    }

    fn new_block(&mut self) -> BlockId {
        self.flow.graph.add_block()
    }

    fn start(&mut self, block: BlockId) {
        self.flow.graph.blocks[block].accesses.start = self.found.accesses.len();
        self.flow.current = block;
    }

    fn start_after<const N: usize>(&mut self, predecessors: [BlockId; N]) {
        let block = self.new_block();
        predecessors.into_iter().for_each(|from| self.flow.graph.add_edge(from, block));
        self.start(block);
    }

    pub(super) fn end_block(&mut self) -> BlockId {
        let Flow { graph, current, context } = &mut self.flow;
        graph.blocks[*current].accesses.end = self.found.accesses.len();
        if let Some(handler) = context.on_raise {
            graph.add_edge(*current, handler);
        }
        *current
    }

    fn end_at(&mut self, next: Option<BlockId>) {
        let end = self.end_block();
        if let Some(next) = next {
            self.flow.graph.add_edge(end, next);
        }
    }

    fn go_to(&mut self, next: BlockId) {
        self.end_at(Some(next));
        self.start(next);
    }

    /// Goes on in a new block, and gives the old one.
    fn split(&mut self) -> BlockId {
        let end = self.end_block();
        self.start_after([end]);
        end
    }
}
