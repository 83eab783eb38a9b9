//! One walk in the order of evaluation, which gives the scopes, the accesses and the control flow graphs.

mod control;
mod definitions;
mod exceptions;
mod expressions;
mod graph_builder;
mod patterns;
mod statements;

use livescope_anno::{Annotations, NodeId, Table};
use livescope_qual_names::{Name, NameId, Names};
use livescope_syntax::{self as syntax, Symbol, Tree, Visitor, ast};

use self::graph_builder::GraphBuilder;
use crate::access::{AccessId, Source, Target};
use crate::graph::Event;
use crate::scopes::{Declaration, Scopes, top};
use crate::{Access, Activity, Mode, Options, ScopeId, Usage};

type Stmt = ast::Stmt<NodeId>;
type Expr = ast::Expr<NodeId>;

struct Walker<'a> {
    found: Activity,
    /// The graph of the frame that is being walked.
    builder: GraphBuilder,
    scope: ScopeId,
    mangling: Mangling<'a>,
    /// The definition of a live function: its type parameters are closure variables by now.
    live_root: Option<NodeId>,
    defers_annotations: bool,
}

/// How private names are mangled.
#[derive(Clone, Copy)]
struct Mangling<'a> {
    /// The innermost class, which gives them their prefix.
    class: &'a str,
    /// In the bounds and bases of a generic class, only its type parameters are mangled.
    only: Option<&'a [ast::TypeParam<NodeId>]>,
}

impl Mangling<'_> {
    fn mangle(self, name: &str) -> Option<String> {
        let is_listed =
            |only: &[_]| only.iter().any(|parameter| definitions::type_param_parts(parameter).1 == name);
        livescope_syntax::mangle(self.class, name).filter(|_| self.only.is_none_or(is_listed))
    }
}

pub(crate) fn walk(tree: &Tree, root: &ast::Ast<NodeId>, options: Options<'_>) -> Activity {
    let found = Activity {
        names: Names::of(tree),
        symbols: tree.symbols().clone(),
        scopes: Scopes::new(tree.root(), tree.symbols().iter().len()),
        accesses: Table::with_capacity(tree.nodes().len() * 2 / 3),
        by_node: Annotations::new(),
        imports: Vec::new(),
        graphs: Table::with_capacity(2),
        order: Vec::new(),
        body: None,
    };
    let mut walker = Walker {
        found,
        builder: GraphBuilder::new(top()),
        scope: top(),
        mangling: Mangling { class: options.class.unwrap_or_default(), only: None },
        live_root: options.is_live_function.then(|| tree.root()),
        defers_annotations: options.defers_annotations,
    };
    syntax::walk(&mut walker, root);
    let (mut found, mut graph) = (walker.found, walker.builder.finish());
    graph.accesses = 0..found.accesses.len();
    found.graphs.push(graph);
    found
}

impl<'a> Visitor<'a> for Walker<'a> {
    fn visit_stmt(&mut self, node: &'a Stmt) {
        syntax::limits::deeper(|| self.statement(node));
    }

    fn visit_expr(&mut self, node: &'a Expr) {
        match node {
            Expr::Constant(_) => {}
            Expr::Name(name) => self.name(name, mode_of(name.ctx), Source::Computed),
            _ => syntax::limits::deeper(|| self.expression(node)),
        }
    }

    fn visit_pattern(&mut self, node: &'a ast::Pattern<NodeId>) {
        self.lone_pattern(node);
    }
}

impl<'a> Walker<'a> {
    fn visit_all(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) {
        expressions.into_iter().for_each(|expression| self.visit_expr(expression));
    }

    fn visit_body(&mut self, statements: &'a [Stmt]) {
        statements.iter().for_each(|statement| self.visit_stmt(statement));
    }

    /// Records a use of a variable that has no `Name` node.
    fn identifier(&mut self, node: NodeId, text: &str, mode: Mode, source: Source) {
        let written = self.found.symbols.intern(text);
        let name = self.found.names.intern(Name::Symbol(written));
        self.variable(node, Some(name), written, mode, source);
    }

    fn name(&mut self, node: &ast::ExprName<NodeId>, mode: Mode, source: Source) {
        match self.found.names.at(node.range).map(|name| (name, self.found.names[name])) {
            Some((name, Name::Symbol(written))) => {
                self.variable(node.range, Some(name), written, mode, source)
            }
            _ => self.identifier(node.range, &node.id, mode, source),
        }
    }

    fn variable(&mut self, node: NodeId, name: Option<NameId>, written: Symbol, mode: Mode, source: Source) {
        let mangled = self.mangled(written);
        match mode {
            Mode::Read => {}
            Mode::Global => self.found.scopes.declare(self.scope, mangled, Declaration::Global),
            Mode::Nonlocal => self.found.scopes.declare(self.scope, mangled, Declaration::Nonlocal),
            _ => self.found.scopes.declare(self.scope, mangled, Declaration::Bound),
        }
        self.record(node, name, mode, Target::Variable { name: mangled, slot: None, source });
    }

    fn record(&mut self, node: NodeId, name: Option<NameId>, mode: Mode, target: Target) {
        let (scope, frame) = (self.scope, self.found.scopes.scopes[self.scope].frame);
        let access =
            Access { node, name, mode, scope, is_modified: false, target, usage: Usage::Escapes, frame };
        let id = self.found.accesses.push(access);
        // The target of `+=` is known by its read.
        if !self.found.by_node.has(node) {
            self.found.by_node.set(node, id);
        }
        self.event(Event::Access(id));
    }

    fn event(&mut self, event: Event) {
        self.builder.graph.add_event(event);
    }

    /// The read that a visited expression is. In a hand-built tree, `ctx` may say otherwise.
    fn read_at(&self, node: NodeId) -> Option<AccessId> {
        self.found.by_node.get(node).copied().filter(|&id| self.found.accesses[id].mode == Mode::Read)
    }

    fn named_read_at(&self, node: NodeId) -> Option<AccessId> {
        self.read_at(node).filter(|&id| self.found.accesses[id].name.is_some())
    }

    fn mangled(&mut self, name: Symbol) -> Symbol {
        let symbols = &mut self.found.symbols;
        self.mangling.mangle(&symbols[name]).map_or(name, |mangled| symbols.intern(&mangled))
    }
}

fn mode_of(context: ast::ExprContext) -> Mode {
    match context {
        ast::ExprContext::Load => Mode::Read,
        ast::ExprContext::Store => Mode::Store,
        ast::ExprContext::Del => Mode::Delete,
    }
}
