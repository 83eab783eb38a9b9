//! Expressions.
//!
//! The direct form keeps no value in a temporary variable, which would delay its destruction. A hook that has the
//! result of an expression leaves it on the runtime's stack, and `ls__.take()` follows at once.

use livescope_anno::NodeId;
use livescope_syntax::limits::deeper;
use livescope_syntax::{Draft, Kind, Position, Value};

use super::{Rewriter, Scope};
use crate::outline::is_never_traced;

/// From this many arguments on, CPython does not compile `a.f(...)` as a method call.
const MAX_METHOD_ARGUMENTS: usize = 30;

impl<'a> Rewriter<'a> {
    pub(super) fn expression(&mut self, node: NodeId) -> Draft {
        let (tree, kind) = (self.tree, self.tree.kind(node));
        if matches!(kind, Kind::Name | Kind::Constant) {
            return Draft::Source(node);
        }
        let any_may_be_traced = |count| tree.children(node).take(count).any(|it| !is_never_traced(tree, it));
        let operands = tree.children(node).count();
        deeper(|| match kind {
            Kind::Lambda => {
                let arguments = self.expression(self.part(node, "args"));
                let body =
                    self.within(Scope::Expression, false, |this| this.expression(this.part(node, "body")));
                self.builder.edit(node, [], vec![arguments, body])
            }
            // An annotation, or a pattern.
            Kind::Arg | Kind::MatchValue | Kind::MatchMapping | Kind::MatchClass => Draft::Source(node),
            _ if self.scope == Scope::Class => self.in_place(node),
            Kind::Yield | Kind::YieldFrom | Kind::Await if self.is_in_piece => self.refusal(node),
            Kind::ListComp | Kind::SetComp | Kind::DictComp | Kind::GeneratorExp => {
                if self.is_in_piece && self.program.outline.exits(node).suspends() {
                    return self.refusal(node);
                }
                self.within(Scope::Expression, self.is_in_piece, |this| this.in_place(node))
            }
            Kind::Comprehension => {
                let parts = tree.children(node).enumerate();
                // The target and the iterable come before the filters.
                let parts =
                    parts.map(|(index, it)| if index < 2 { self.expression(it) } else { self.plain(it) });
                let parts = parts.collect();
                self.builder.edit(node, [], parts)
            }
            Kind::Call => self.call(node),
            Kind::IfExp if any_may_be_traced(1) => self.conditional(node),
            Kind::BoolOp if any_may_be_traced(operands - 1) => self.short_circuit(node),
            Kind::Compare if operands > 2 && !is_never_traced(tree, node) => self.chain(node),
            Kind::UnaryOp if tree.tag(node, 0) == Some("Not") && any_may_be_traced(1) => {
                let arguments = [self.id(node, node), self.expression(self.part(node, "operand"))];
                self.hook(node, "negate", arguments)
            }
            Kind::Subscript if tree.tag(node, 0) == Some("Store") && self.scope != Scope::Expression => {
                let (base, key) = (self.part(node, "value"), self.part(node, "slice"));
                let container = self.expression(base);
                let parts = vec![self.frame_hook(base, "items", node, &[container]), self.expression(key)];
                self.builder.edit(node, [], parts)
            }
            _ => self.in_place(node),
        })
    }

    /// A value that must not be traced.
    pub(super) fn plain(&mut self, node: NodeId) -> Draft {
        let value = self.expression(node);
        if self.scope == Scope::Class || is_never_traced(self.tree, node) {
            return value;
        }
        let arguments = [self.id(node, node), value];
        self.hook(node, "require_plain", arguments)
    }

    /// A piece is an ordinary function, so it cannot suspend the user's.
    pub(super) fn refusal(&mut self, node: NodeId) -> Draft {
        self.holes.push(node);
        let id = self.id(node, node);
        self.hook(node, "refuse_suspension", [id])
    }

    fn in_place(&mut self, node: NodeId) -> Draft {
        let children: Vec<_> = self.tree.children(node).map(|child| self.expression(child)).collect();
        if children.iter().all(|child| matches!(child, Draft::Source(_))) {
            return Draft::Source(node);
        }
        self.builder.edit(node, [], children)
    }

    /// `ls__.callee(f)(x)`. The call itself stays in the user's frame, where `super()`, `eval` and warnings look.
    fn call(&mut self, node: NodeId) -> Draft {
        let (tree, callee) = (self.tree, self.part(node, "func"));
        let is_bare_super = tree.children(node).count() == 1
            && tree.kind(callee) == Kind::Name
            && self.program.identifier(callee) == Some("super");
        if is_bare_super {
            let receiver = self.program.receiver(node).and_then(|it| self.program.identifier(it));
            let Some(receiver) = receiver.filter(|_| self.is_in_piece && self.program.has_class_cell(node))
            else {
                return Draft::Source(node);
            };
            let arguments = vec![self.name(node, "__class__", "Load"), self.name(node, receiver, "Load")];
            return self.builder.edit(node, [("args", Value::Nodes(arguments))], Vec::new());
        }
        let mut parts: Vec<_> = tree.children(node).map(|child| self.expression(child)).collect();
        parts[0] = self.hook(callee, "callee", [parts[0]]);
        let call = self.builder.edit(node, [], parts);
        if let Some(start) = self.start_of_method_name(node, callee) {
            self.builder.set_start(call, start);
        }
        call
    }

    /// CPython reports a method call on the line of the method's name. With a hook it is no longer such a call.
    fn start_of_method_name(&self, call: NodeId, callee: NodeId) -> Option<Position> {
        let (tree, end) = (self.tree, self.tree.end(callee));
        let is_unpacked = |it| match tree.kind(it) {
            Kind::Keyword => tree.identifier(it).is_none(),
            kind => kind == Kind::Starred,
        };
        let is_moved = tree.kind(callee) == Kind::Attribute
            && tree.start(call).line != end.line
            && !tree.children(call).any(is_unpacked)
            && tree.children(call).count() <= MAX_METHOD_ARGUMENTS;
        let name = self.program.identifier(callee).filter(|_| is_moved)?;
        Some(Position { line: end.line, column: end.column.saturating_sub(name.chars().count() as u32) })
    }

    /// `a if ls__.choose(test) else b if ls__.takes_else() else ls__.take()`
    fn conditional(&mut self, node: NodeId) -> Draft {
        let [test, body, orelse] = ["test", "body", "orelse"].map(|field| self.part(node, field));
        if self.scope == Scope::Piece {
            return self.delegated_expression(node, "run_if", node, 1);
        }
        let test = self.expression(test);
        let (test, body) = (self.frame_hook(node, "choose", node, &[test]), self.expression(body));
        let (takes_else, orelse) = (self.hook(orelse, "takes_else", []), self.expression(orelse));
        let orelse = self.or_take(node, takes_else, orelse);
        self.builder.edit(node, [], vec![test, body, orelse])
    }

    /// `c if ls__.goes_on(a) and ls__.goes_on(b) else ls__.take()`
    fn short_circuit(&mut self, node: NodeId) -> Draft {
        let mut operands: Vec<_> = self.tree.children(node).collect();
        if self.scope == Scope::Piece {
            return self.delegated_expression(node, "run_operands", operands[0], 1);
        }
        let last = operands.pop().unwrap_or(node);
        let tests = operands.into_iter().map(|operand| {
            let value = self.expression(operand);
            self.frame_hook(node, "goes_on", operand, &[value])
        });
        let tests = tests.collect();
        let (test, last) = (self.all_of(node, tests), self.expression(last));
        self.or_take(node, test, last)
    }

    /// `ls__.take() < c if ls__.compare(a, b) else ls__.take()`
    fn chain(&mut self, node: NodeId) -> Draft {
        let operands: Vec<_> = self.tree.children(node).collect();
        if self.scope == Scope::Piece {
            return self.delegated_expression(node, "run_comparisons", operands[1], 2);
        }
        let (mut left, mut tests) = (self.expression(operands[0]), Vec::new());
        for &operand in &operands[1..operands.len() - 1] {
            let right = self.expression(operand);
            tests.push(self.frame_hook(node, "compare", operand, &[left, right]));
            left = self.hook(node, "take", []);
        }
        let operator = self.tree.tag(node, operands.len() - 2).expect("each comparison has an operator");
        let right = vec![self.expression(operands[operands.len() - 1])];
        let fields = [
            ("left", Value::Node(left)),
            ("ops", Value::Tag(operator)),
            ("comparators", Value::Nodes(right)),
        ];
        let (last, test) = (self.add(Kind::Compare, node, fields), self.all_of(node, tests));
        self.or_take(node, test, last)
    }

    /// In a piece, the runtime gets the first `count` operands, and evaluates the others as pieces.
    fn delegated_expression(
        &mut self,
        node: NodeId,
        method: &'static str,
        id: NodeId,
        count: usize,
    ) -> Draft {
        self.holes.extend(self.tree.children(node).skip(count));
        let values: Vec<_> = self.tree.children(node).take(count).map(|it| self.expression(it)).collect();
        self.frame_hook(node, method, id, &values)
    }

    fn or_take(&mut self, at: NodeId, test: Draft, value: Draft) -> Draft {
        let taken = self.hook(at, "take", []);
        self.add(
            Kind::IfExp,
            at,
            [("test", Value::Node(test)), ("body", Value::Node(value)), ("orelse", Value::Node(taken))],
        )
    }
}
