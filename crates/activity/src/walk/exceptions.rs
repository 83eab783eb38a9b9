//! `try` and `with`: where exceptions go, and the code that runs on every way out.

use livescope_anno::{Id, NodeId};
use livescope_syntax::{Visitor, ast};

use super::graph_builder::{JumpMark, OpenEdges};
use super::{Stmt, Walker};
use crate::Mode;
use crate::access::Source;
use crate::graph::{EdgeKind, Event};

/// Copies of a `finally` block multiply those of the ones inside it. Inside this many, all the ways in share
/// one block, which only adds paths.
const MAX_COPIED_DEPTH: usize = 2;

/// The ways to leave code, with `Next` last: the walk goes on from there.
const WAYS_OUT: [EdgeKind; 5] =
    [EdgeKind::Raise, EdgeKind::Return, EdgeKind::Break, EdgeKind::Continue, EdgeKind::Next];

pub(super) struct TryParts<'a> {
    pub body: &'a [Stmt],
    pub handlers: &'a [ast::ExceptHandler<NodeId>],
    pub orelse: &'a [Stmt],
    pub is_star: bool,
}

impl<'a> Walker<'a> {
    /// `__exit__` may swallow any exception from the moment that its `__enter__` has returned.
    pub(super) fn with_statement(&mut self, items: &'a [ast::WithItem<NodeId>], body: &'a [Stmt]) {
        let Some((first, others)) = items.split_first() else { return self.visit_body(body) };
        self.visit_expr(&first.context_expr);
        // A store to a plain name cannot fail.
        let target = first.optional_vars.as_deref();
        self.visit_all(target.filter(|target| target.is_name_expr()));
        let mark = self.protected(|walker| {
            walker.visit_all(target.filter(|target| !target.is_name_expr()));
            others.iter().for_each(|item| walker.visit_with_item(item));
            walker.visit_body(body);
        });
        let (mut ends, raised) = (self.builder.go_on(), self.builder.take_jumps(mark, EdgeKind::Raise));
        ends.extend(self.after(raised, |_| {}));
        self.builder.start(ends);
    }

    pub(super) fn try_statement(&mut self, parts: TryParts<'a>, finalbody: &'a [Stmt]) {
        if finalbody.is_empty() {
            return self.try_except(parts);
        }
        self.with_cleanup(|walker| walker.try_except(parts), |walker| walker.visit_body(finalbody));
        self.builder.split();
    }

    fn try_except(&mut self, TryParts { body, handlers, orelse, is_star }: TryParts<'a>) {
        if handlers.is_empty() {
            return [body, orelse].into_iter().for_each(|statements| self.visit_body(statements));
        }
        let mark = self.protected(|walker| walker.visit_body(body));
        let (mut ends, mut uncaught) = (self.builder.go_on(), self.builder.take_jumps(mark, EdgeKind::Raise));
        if !orelse.is_empty() {
            ends = self.after(ends, |walker| walker.visit_body(orelse));
        }
        for ast::ExceptHandler::ExceptHandler(handler) in handlers {
            self.builder.start(uncaught);
            self.visit_all(handler.type_.as_deref());
            let [matches, fails] = self.builder.fork();
            uncaught = if handler.type_.is_some() { fails } else { OpenEdges::new() };
            self.builder.start(matches);
            if is_star {
                // The next `except*` gets its turn too, even if this one raises.
                let mark = self.protected(|walker| walker.handler(handler));
                uncaught.extend(self.builder.go_on());
                uncaught.extend(self.builder.take_jumps(mark, EdgeKind::Raise));
            } else {
                self.handler(handler);
                ends.extend(self.builder.go_on());
            }
        }
        if !uncaught.is_empty() {
            self.builder.start(uncaught);
            self.builder.jump_from(self.builder.edge(EdgeKind::Raise));
            if is_star {
                ends.extend(self.builder.go_on());
            }
        }
        self.builder.start(ends);
    }

    fn handler(&mut self, handler: &'a ast::ExceptHandlerExceptHandler<NodeId>) {
        let Some(name) = &handler.name else { return self.visit_body(&handler.body) };
        let store = self.found.accesses.next_id();
        self.identifier(handler.range, name, Mode::Store, Source::Computed);
        self.with_cleanup(
            |walker| walker.visit_body(&handler.body),
            |walker| walker.event(Event::Unbind(store)),
        );
    }

    /// Walks code whose exceptions the caller will take from the returned mark. It must start a block next.
    fn protected(&mut self, inside: impl FnOnce(&mut Self)) -> JumpMark {
        let mark = self.builder.mark();
        self.builder.handler_depth += 1;
        self.builder.split();
        inside(self);
        self.builder.handler_depth -= 1;
        mark
    }

    /// Runs `cleanup` on every way out of `inside`, and then goes on that way.
    fn with_cleanup(&mut self, inside: impl FnOnce(&mut Self), cleanup: impl FnOnce(&mut Self)) {
        let mark = self.protected(inside);
        let ways = WAYS_OUT.map(|kind| match kind {
            EdgeKind::Next => (kind, self.builder.go_on()),
            _ => (kind, self.builder.take_jumps(mark, kind)),
        });
        let is_shared = self.builder.finally_depth >= MAX_COPIED_DEPTH;
        let served = if is_shared { &ways[..] } else { &ways[..1] };
        let mark = self.builder.mark();
        let first = self.builder.start(served.iter().flat_map(|(_, edges)| edges).copied());
        self.builder.finally_depth += 1;
        cleanup(self);
        self.builder.finally_depth -= 1;
        let (blocks, jumps) =
            (first.index()..self.builder.current().index() + 1, self.builder.jumps_since(mark));

        for (index, (kind, edges)) in ways.iter().enumerate().filter(|(_, way)| !way.1.is_empty()) {
            if index > 0 && !is_shared {
                self.builder.start_copy(blocks.clone(), &jumps, edges.clone());
            }
            if *kind == EdgeKind::Next {
                return;
            }
            self.builder.jump_from(self.builder.edge(*kind));
        }
        self.builder.start([]);
    }
}
