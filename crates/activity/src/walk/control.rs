//! Branches and loops.

use livescope_anno::NodeId;
use livescope_syntax::{self as syntax, Visitor, ast};

use super::graph_builder::OpenEdges;
use super::{Expr, Stmt, Walker};
use crate::graph::{EdgeKind, Event};

/// What decides on each iteration of a loop.
pub(super) enum LoopHead<'a> {
    While { test: &'a Expr },
    For { target: &'a Expr },
}

impl<'a> Walker<'a> {
    /// Walks a test, and gives the edges that are taken when it holds and when it does not.
    ///
    /// In `if a and (x := b): print(x)`, no path to the body skips the store.
    pub(super) fn condition(&mut self, test: &'a Expr) -> [OpenEdges; 2] {
        match test {
            Expr::BoolOp(chain) if !chain.values.is_empty() => {
                let (goes_on, stops) = if chain.op.is_and() { (0, 1) } else { (1, 0) };
                let mut edges = [OpenEdges::new(), OpenEdges::new()];
                for (index, value) in chain.values.iter().enumerate() {
                    if index > 0 {
                        self.builder.start(edges[goes_on].drain(..));
                    }
                    let found = syntax::limits::deeper(|| self.condition(value));
                    [goes_on, stops].into_iter().for_each(|side| edges[side].extend_from_slice(&found[side]));
                }
                edges
            }
            Expr::UnaryOp(ast::ExprUnaryOp { op: ast::UnaryOp::Not, operand, .. }) => {
                let [holds, fails] = syntax::limits::deeper(|| self.condition(operand));
                [fails, holds]
            }
            // `a < b < c` stops at the first comparison that fails.
            Expr::Compare(chain) => {
                self.visit_all([&*chain.left].into_iter().chain(chain.comparators.first()));
                let [mut holds, mut fails] = self.builder.fork();
                for operand in chain.comparators.iter().skip(1) {
                    self.builder.start(holds);
                    self.visit_expr(operand);
                    holds = self.builder.edge(EdgeKind::True);
                    fails.extend(self.builder.edge(EdgeKind::False));
                }
                [holds, fails]
            }
            _ => {
                self.visit_expr(test);
                self.builder.fork()
            }
        }
    }

    pub(super) fn branch(
        &mut self,
        test: &'a Expr,
        body: impl FnOnce(&mut Self),
        orelse: impl FnOnce(&mut Self),
    ) {
        let [holds, fails] = self.condition(test);
        let mut ends = self.after(holds, body);
        ends.extend(self.after(fails, orelse));
        self.builder.start(ends);
    }

    /// Code that may be skipped.
    pub(super) fn optional(&mut self, inside: impl FnOnce(&mut Self)) {
        let mut ends = self.builder.go_on();
        ends.extend(self.after(ends.clone(), inside));
        self.builder.start(ends);
    }

    /// Walks code to which `edges` lead, and gives the edges by which it goes on.
    pub(super) fn after(&mut self, edges: OpenEdges, inside: impl FnOnce(&mut Self)) -> OpenEdges {
        self.builder.start(edges);
        inside(self);
        self.builder.go_on()
    }

    pub(super) fn if_statement(&mut self, node: &'a ast::StmtIf<NodeId>) {
        let [holds, fails] = self.condition(&node.test);
        let ends = self.after(holds, |walker| walker.visit_body(&node.body));
        self.join_after_else(ends, fails, &node.orelse);
    }

    /// `python -O` leaves the whole statement out.
    pub(super) fn assertion(&mut self, node: &'a ast::StmtAssert<NodeId>) {
        let mut ends = self.builder.go_on();
        self.builder.split();
        let [holds, fails] = self.condition(&node.test);
        self.builder.start(fails);
        self.visit_all(node.msg.as_deref());
        self.builder.jump_from(self.builder.edge(EdgeKind::Raise));
        ends.extend(holds);
        self.builder.start(ends);
    }

    pub(super) fn loop_statement(
        &mut self,
        node: NodeId,
        head: LoopHead<'a>,
        body: &'a [Stmt],
        orelse: &'a [Stmt],
    ) {
        let (mark, first) = (self.builder.mark(), self.builder.open_loop());
        self.event(Event::Iterate(node));
        let [repeats, stops] = match head {
            LoopHead::While { test } if is_always_true(test) => {
                [self.builder.edge(EdgeKind::True), OpenEdges::new()]
            }
            LoopHead::While { test } => self.condition(test),
            LoopHead::For { .. } => self.builder.fork(),
        };
        self.builder.start(repeats);
        if let LoopHead::For { target } = head {
            self.visit_expr(target);
        }
        self.visit_body(body);
        self.builder.close_loop(first);
        let [continues, breaks] =
            [EdgeKind::Continue, EdgeKind::Break].map(|kind| self.builder.take_jumps(mark, kind));
        self.builder.connect(continues, first);
        self.join_after_else(breaks, stops, orelse);
    }

    /// The loops and filters of a comprehension, whose first iterable has been walked.
    pub(super) fn clauses(&mut self, clauses: &'a [ast::Comprehension<NodeId>], results: &[&'a Expr]) {
        let mut loops = Vec::with_capacity(clauses.len());
        for clause in clauses {
            self.visit_all((!loops.is_empty()).then_some(&clause.iter));
            let head = self.builder.open_loop();
            let [repeats, stops] = [EdgeKind::True, EdgeKind::False].map(|kind| [(head, kind)]);
            loops.push((head, stops));
            self.builder.start(repeats);
            self.visit_expr(&clause.target);
            for filter in &clause.ifs {
                let [holds, fails] = self.condition(filter);
                self.builder.connect(fails, head);
                self.builder.start(holds);
            }
        }
        self.visit_all(results.iter().copied());
        for (head, stops) in loops.into_iter().rev() {
            self.builder.close_loop(head);
            self.builder.start(stops);
        }
    }

    /// Ends a statement: `ends` go straight to what follows it, and `others` go through `orelse`.
    fn join_after_else(&mut self, mut ends: OpenEdges, others: OpenEdges, orelse: &'a [Stmt]) {
        ends.extend(if orelse.is_empty() {
            others
        } else {
            self.after(others, |walker| walker.visit_body(orelse))
        });
        self.builder.start(ends);
    }
}

/// `while True` and `while 1`. Other constant tests branch as any do, since a compiler may trace both ways.
fn is_always_true(test: &Expr) -> bool {
    match test.as_constant_expr().map(|constant| &constant.value) {
        Some(ast::Constant::Bool(value)) => *value,
        Some(ast::Constant::Int(value)) => value.sign() != ast::bigint::Sign::NoSign,
        _ => false,
    }
}
