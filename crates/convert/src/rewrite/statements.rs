//! Statements and blocks.

use livescope_anno::NodeId;
use livescope_syntax::limits::deeper;
use livescope_syntax::{Constant, Draft, Kind, Value};

use super::{Rewriter, Scope};
use crate::outline::{Jump, is_never_traced};

impl<'a> Rewriter<'a> {
    pub(super) fn statement(&mut self, node: NodeId, out: &mut Vec<Draft>) {
        let (kind, is_piece) = (self.tree.kind(node), self.scope == Scope::Piece);
        let rewritten = deeper(|| match kind {
            Kind::FunctionDef | Kind::AsyncFunctionDef => self.function(node),
            Kind::ClassDef => {
                let body = self.within(Scope::Class, false, |this| this.block(node, "body"));
                self.builder.edit(node, [("body", Value::Nodes(body))], Vec::new())
            }
            Kind::TypeAlias => Draft::Source(node),
            Kind::AnnAssign => self.annotated(node),
            _ if self.scope == Scope::Class => self.compound(node),
            Kind::If | Kind::While | Kind::For | Kind::Return | Kind::Break | Kind::Continue if is_piece => {
                self.delegated(node)
            }
            Kind::AsyncFor | Kind::AsyncWith if is_piece => {
                let refusal = self.refusal(node);
                self.evaluate(node, refusal)
            }
            // A piece makes its own declarations.
            Kind::Global | Kind::Nonlocal if is_piece => self.add(Kind::Pass, node, []),
            Kind::If => self.if_statement(node, false),
            Kind::While | Kind::For | Kind::AsyncFor => self.loop_statement(node),
            _ => self.compound(node),
        });
        out.push(rewritten);
        if matches!(kind, Kind::With | Kind::AsyncWith) && self.scope != Scope::Class {
            out.push(self.reraise(node));
        }
    }

    pub(super) fn function(&mut self, node: NodeId) -> Draft {
        let (program, statements) = (self.program, self.tree.children_in(node, "body").collect::<Vec<_>>());
        let decorators =
            self.tree.children_in(node, "decorator_list").map(|it| self.expression(it)).collect();
        let arguments = self.expression(self.part(node, "args"));
        let outer_uses_frame = std::mem::take(&mut self.uses_frame);
        let body = self.within(Scope::Function, false, |this| {
            let mut body = this.block(node, "body");
            let may_defer_return = |&it: &NodeId| {
                this.tree.kind(it) != Kind::Return && program.outline.exits(it).has(Jump::Return)
            };
            if let Some(&last) = statements.last().filter(|_| statements.iter().any(may_defer_return)) {
                let result = this.frame_hook(last, "finish", node, &[]);
                // An asynchronous generator may not return a value.
                let is_async_generator = this.tree.kind(node) == Kind::AsyncFunctionDef
                    && program.outline.exits_of(statements.iter().copied()).has_yield();
                let kind = if is_async_generator { Kind::Expr } else { Kind::Return };
                body.push(this.add(kind, last, [("value", Value::Node(result))]));
            }
            if this.uses_frame {
                let index = usize::from(this.is_docstring(statements[0]));
                let at = statements[index];
                let (frame, cells) =
                    (this.name(at, &program.names.frame, "Store"), this.capture(at, &statements));
                let entry = this.hook(at, "enter", [cells]);
                body.insert(index, this.assign(at, frame, entry));
            }
            body
        });
        self.uses_frame = outer_uses_frame;
        let fields = [
            ("args", Value::Node(arguments)),
            ("body", Value::Nodes(body)),
            ("decorator_list", Value::Nodes(decorators)),
        ];
        self.builder.edit(node, fields, Vec::new())
    }

    fn is_docstring(&self, statement: NodeId) -> bool {
        let is_text = |value| matches!(self.tree.constant(value), Some(Constant::Str(_)));
        self.tree.kind(statement) == Kind::Expr && self.tree.children(statement).all(is_text)
    }

    fn block(&mut self, node: NodeId, field: &str) -> Vec<Draft> {
        let (outline, mut out) = (&self.program.outline, Vec::new());
        let Some(first) = self.program.child(node, field) else { return out };
        if self.scope == Scope::Piece {
            self.holes.extend(self.tree.children_in(node, field));
            let call = self.frame_hook(first, "run_block", first, &[]);
            return vec![self.evaluate(first, call)];
        }
        // The `else` of a `try` follows its body, so it must not run after a jump in there.
        let mut may_be_skipped = field == "orelse"
            && matches!(self.tree.kind(node), Kind::Try | Kind::TryStar)
            && self.has_jump(node, "body");
        for start in outline.segments(Some(first)) {
            if may_be_skipped && self.scope == Scope::Function {
                let (test, mut body) = (self.frame_hook(start, "reaches", start, &[]), Vec::new());
                outline.segment(start).for_each(|statement| self.statement(statement, &mut body));
                out.push(self.add(
                    Kind::If,
                    start,
                    [("test", Value::Node(test)), ("body", Value::Nodes(body))],
                ));
            } else {
                outline.segment(start).for_each(|statement| self.statement(statement, &mut out));
            }
            may_be_skipped = true;
        }
        out
    }

    /// In a piece, the runtime runs all control flow.
    fn delegated(&mut self, node: NodeId) -> Draft {
        let (method, operand) = match self.tree.kind(node) {
            Kind::If => ("run_if", self.program.child(node, "test")),
            Kind::While => ("run_loop", None),
            Kind::For => ("run_loop", self.program.child(node, "iter")),
            _ => ("jump", self.program.child(node, "value")),
        };
        self.holes.extend(self.tree.children(node).filter(|&child| Some(child) != operand));
        let operand = operand.map(|it| self.expression(it));
        let call = self.frame_hook(node, method, node, operand.as_slice());
        self.evaluate(node, call)
    }

    /// `follows_hook` says that an earlier test of the same `elif` chain may have staged the rest of the chain.
    fn if_statement(&mut self, node: NodeId, follows_hook: bool) -> Draft {
        let test = self.part(node, "test");
        let mut operands: Vec<_> = follows_hook.then(|| self.otherwise(test)).into_iter().collect();
        operands.push(self.test(node));
        let has_hook = follows_hook || !is_never_traced(self.tree, test);
        let (test, body) = (self.all_of(test, operands), self.block(node, "body"));
        let orelse = match self.program.elif(node) {
            Some(next) => vec![deeper(|| self.if_statement(next, has_hook))],
            None => self.else_block(node, has_hook),
        };
        let fields =
            [("test", Value::Node(test)), ("body", Value::Nodes(body)), ("orelse", Value::Nodes(orelse))];
        self.builder.edit(node, fields, Vec::new())
    }

    fn loop_statement(&mut self, node: NodeId) -> Draft {
        let (has_jump, mut body) = (self.has_jump(node, "body"), self.block(node, "body"));
        let (mut fields, has_hook) = match self.tree.kind(node) {
            Kind::While => {
                let test = self.part(node, "test");
                let mut operands = Vec::from_iter(has_jump.then(|| self.frame_hook(test, "turn", node, &[])));
                operands.push(self.test(node));
                let has_hook = has_jump || !is_never_traced(self.tree, test);
                (vec![("test", Value::Node(self.all_of(test, operands)))], has_hook)
            }
            kind => {
                let (target, source) = (self.expression(self.part(node, "target")), self.part(node, "iter"));
                let mut items = self.expression(source);
                if kind == Kind::For {
                    items = self.frame_hook(source, "iterate", node, &[items]);
                } else if has_jump {
                    let call = self.frame_hook(source, "end_async_turn", node, &[]);
                    body.push(self.evaluate(source, call));
                }
                (vec![("target", Value::Node(target)), ("iter", Value::Node(items))], kind == Kind::For)
            }
        };
        fields.extend([
            ("body", Value::Nodes(body)),
            ("orelse", Value::Nodes(self.else_block(node, has_hook))),
        ]);
        self.builder.edit(node, fields, Vec::new())
    }

    fn test(&mut self, statement: NodeId) -> Draft {
        let test = self.part(statement, "test");
        let value = self.expression(test);
        if is_never_traced(self.tree, test) {
            value
        } else {
            self.frame_hook(test, "test", statement, &[value])
        }
    }

    /// A hook that has staged a statement has run its `else` too, and then answers "false".
    fn else_block(&mut self, node: NodeId, has_hook: bool) -> Vec<Draft> {
        let body = self.block(node, "orelse");
        let Some(first) = self.program.child(node, "orelse").filter(|_| has_hook) else { return body };
        let test = self.otherwise(first);
        vec![self.add(Kind::If, first, [("test", Value::Node(test)), ("body", Value::Nodes(body))])]
    }

    fn otherwise(&mut self, at: NodeId) -> Draft {
        let frame = self.frame(at);
        self.hook(at, "otherwise", [frame])
    }

    /// Annotations are not rewritten, since their text may be kept.
    fn annotated(&mut self, node: NodeId) -> Draft {
        let target = self.part(node, "target");
        let (new_target, value) =
            (self.expression(target), self.program.child(node, "value").map(|it| self.expression(it)));
        match value {
            // Python refuses to annotate a variable that is declared `nonlocal`.
            Some(value) if self.scope == Scope::Piece => self.assign(node, new_target, value),
            None if self.scope == Scope::Piece && self.tree.kind(target) == Kind::Name => {
                self.add(Kind::Pass, node, [])
            }
            _ => {
                let mut fields = vec![("target", Value::Node(new_target))];
                fields.extend(value.map(|value| ("value", Value::Node(value))));
                self.builder.edit(node, fields, Vec::new())
            }
        }
    }

    /// Any other statement, or an `except` or `case` clause: its expressions and blocks are rewritten in place.
    fn compound(&mut self, node: NodeId) -> Draft {
        let (mut children, mut has_blocks) = (Vec::new(), false);
        for child in self.tree.children(node) {
            match self.tree.kind(child) {
                kind if kind.is_statement() => has_blocks = true,
                Kind::ExceptHandler | Kind::MatchCase => children.push(self.compound(child)),
                _ if self.needs_plain_value(node, child) => children.push(self.plain(child)),
                _ => children.push(self.expression(child)),
            }
        }
        let mut fields = Vec::new();
        for field in ["body", "orelse", "finalbody"].into_iter().filter(|_| has_blocks) {
            let mut block = self.block(node, field);
            if self.scope != Scope::Class && !block.is_empty() {
                self.add_exception_hooks(node, field, &mut block);
            }
            fields.push((field, Value::Nodes(block)));
        }
        self.builder.edit(node, fields, children)
    }

    /// Whether `child` decides which way `node` goes, in a way that cannot be staged.
    fn needs_plain_value(&self, node: NodeId, child: NodeId) -> bool {
        let field = match self.tree.kind(node) {
            Kind::Assert => "test",
            Kind::MatchCase => "guard",
            Kind::Match if self.tree.children_in(node, "cases").any(|case| self.compares_subject(case)) => {
                "subject"
            }
            _ => return false,
        };
        self.program.child(node, field) == Some(child)
    }

    fn compares_subject(&self, case: NodeId) -> bool {
        matches!(
            self.tree.kind(self.part(case, "pattern")),
            Kind::MatchValue | Kind::MatchSingleton | Kind::MatchOr
        )
    }

    fn add_exception_hooks(&mut self, node: NodeId, field: &str, block: &mut Vec<Draft>) {
        let (at, parent) = (self.part(node, field), self.program.outline.parent(node));
        if self.tree.kind(node) == Kind::ExceptHandler {
            if self.has_jump(parent, "body") {
                let call = self.frame_hook(at, "cancel_jumps", parent, &[]);
                block.insert(0, self.evaluate(at, call));
            }
            let caught = self.program.child(node, "type").and_then(|it| self.program.identifier(it));
            if caught != Some("ConversionError") {
                block.insert(0, self.reraise(at));
            }
        } else if field == "finalbody" && self.program.outline.exits(node).has_jump() {
            let [begin, end] = ["begin_finally", "end_finally"].map(|method| {
                let call = self.frame_hook(at, method, node, &[]);
                self.evaluate(at, call)
            });
            block.insert(0, begin);
            block.push(end);
            if self.has_jump(node, field) {
                block.insert(0, self.reraise(at));
            }
        }
    }

    /// Follows code that may have swallowed a `ConversionError`.
    fn reraise(&mut self, at: NodeId) -> Draft {
        let call = self.hook(at, "reraise", []);
        self.evaluate(at, call)
    }

    fn has_jump(&self, node: NodeId, field: &str) -> bool {
        self.program.outline.exits_of(self.tree.children_in(node, field)).has_jump()
    }

    fn evaluate(&mut self, at: NodeId, value: Draft) -> Draft {
        self.add(Kind::Expr, at, [("value", Value::Node(value))])
    }
}
