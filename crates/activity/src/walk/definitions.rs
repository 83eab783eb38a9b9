//! What opens a scope: functions, classes and type parameters.

use std::mem;

use livescope_anno::NodeId;
use livescope_syntax::{Visitor, ast};

use super::graph_builder::GraphBuilder;
use super::{Expr, Mangling, Stmt, Walker};
use crate::access::Source;
use crate::graph::Event;
use crate::{Mode, ScopeKind};

type Arguments = ast::Arguments<NodeId>;
type TypeParams = [ast::TypeParam<NodeId>];

/// What a class body has before its first statement.
const CLASS_MEMBERS: [&str; 3] = ["__module__", "__qualname__", "__firstlineno__"];
const CLASS_CELLS: [&str; 2] = ["__class__", "__classdict__"];

impl<'a> Walker<'a> {
    pub(super) fn in_scope(
        &mut self,
        kind: ScopeKind,
        node: NodeId,
        runs_later: bool,
        inside: impl FnOnce(&mut Self),
    ) {
        let outer = self.scope;
        self.scope = self.found.scopes.open(kind, node, outer, runs_later);
        if runs_later {
            let (around, first) =
                (mem::replace(&mut self.builder, GraphBuilder::new(self.scope)), self.found.accesses.len());
            inside(self);
            let mut graph = mem::replace(&mut self.builder, around).finish();
            graph.accesses = first..self.found.accesses.len();
            let graph = self.found.graphs.push(graph);
            self.event(Event::Defer(graph));
        } else {
            inside(self);
        }
        self.scope = outer;
    }

    #[expect(clippy::too_many_arguments, reason = "the fields that `def` and `async def` share")]
    pub(super) fn function(
        &mut self,
        node: NodeId,
        name: &str,
        decorators: &'a [Expr],
        type_params: &'a TypeParams,
        arguments: &'a Arguments,
        returns: Option<&'a Expr>,
        body: &'a [Stmt],
    ) {
        self.visit_all(decorators);
        self.visit_all(with_defaults(arguments).filter_map(|parameter| parameter.default.as_deref()));
        self.generic(node, type_params, |walker| {
            let annotations = parameters(arguments).filter_map(|parameter| parameter.annotation.as_deref());
            walker.annotations(node, annotations.chain(returns));
            walker.function_body(node, arguments, |walker| walker.visit_body(body));
        });
        self.identifier(node, name, Mode::Store, Source::Computed);
    }

    /// The annotations of a signature, or that of a variable of a class or a module.
    pub(super) fn annotations(&mut self, node: NodeId, annotations: impl Iterator<Item = &'a Expr>) {
        let mut annotations = annotations.peekable();
        if self.defers_annotations && annotations.peek().is_some() {
            self.in_scope(ScopeKind::Annotation, node, true, |walker| walker.visit_all(annotations));
        } else {
            self.visit_all(annotations);
        }
    }

    pub(super) fn lambda(&mut self, node: &'a ast::ExprLambda<NodeId>) {
        self.visit_all(with_defaults(&node.args).filter_map(|parameter| parameter.default.as_deref()));
        self.function_body(node.range, &node.args, |walker| walker.visit_expr(&node.body));
    }

    fn function_body(&mut self, node: NodeId, arguments: &'a Arguments, body: impl FnOnce(&mut Self)) {
        let first = self.found.accesses.len();
        self.in_scope(ScopeKind::Function, node, true, |walker| {
            for parameter in parameters(arguments) {
                walker.identifier(parameter.range, &parameter.arg, Mode::Parameter, Source::Computed);
            }
            body(walker);
        });
        if self.live_root == Some(node) {
            self.found.body = Some(first..self.found.accesses.len());
        }
    }

    pub(super) fn class(&mut self, node: &'a ast::StmtClassDef<NodeId>) {
        self.visit_all(&node.decorator_list);
        let outer = self.mangling;
        if !node.type_params.is_empty() {
            self.mangling = Mangling { class: &node.name, only: Some(&node.type_params) };
        }
        self.generic(node.range, &node.type_params, |walker| {
            walker.visit_all(node.bases.iter().chain(node.keywords.iter().map(|keyword| &keyword.value)));
            walker.mangling = Mangling { class: &node.name, only: None };
            walker.in_scope(ScopeKind::Class, node.range, false, |walker| {
                walker.declare_implicit_names(node);
                walker.visit_body(&node.body);
                walker.event(Event::MakeClass(walker.scope));
            });
        });
        self.mangling = outer;
        self.identifier(node.range, &node.name, Mode::Store, Source::Computed);
    }

    /// Only those that the tree mentions, so that most classes cost nothing here.
    fn declare_implicit_names(&mut self, class: &ast::StmtClassDef<NodeId>) {
        let has_docstring = class.body.first().and_then(Stmt::as_expr_stmt).is_some_and(|first| {
            first.value.as_constant_expr().is_some_and(|constant| constant.value.is_str())
        });
        let has_annotations = class.body.iter().any(Stmt::is_ann_assign_stmt);
        let is_generic = !class.type_params.is_empty();
        let conditional = [
            ("__doc__", has_docstring),
            ("__annotations__", has_annotations),
            ("__type_params__", is_generic),
        ];
        let present = conditional.into_iter().filter_map(|(name, is_present)| is_present.then_some(name));
        for member in CLASS_MEMBERS.into_iter().chain(present) {
            if let Some(name) = self.found.symbols.find(member) {
                self.variable(class.range, None, name, Mode::Store, Source::Computed);
            }
        }
        for name in CLASS_CELLS.into_iter().filter_map(|cell| self.found.symbols.find(cell)) {
            self.found.scopes.declare_class_cell(self.scope, name);
        }
    }

    pub(super) fn type_alias(&mut self, node: &'a ast::StmtTypeAlias<NodeId>) {
        self.generic(node.range, &node.type_params, |walker| {
            walker.evaluated_lazily(node.range, &node.value)
        });
        self.visit_expr(&node.name);
    }

    fn generic(&mut self, node: NodeId, type_params: &'a TypeParams, inside: impl FnOnce(&mut Self)) {
        if type_params.is_empty() || self.live_root == Some(node) {
            self.type_params(type_params);
            return inside(self);
        }
        self.in_scope(ScopeKind::Annotation, node, false, |walker| {
            walker.type_params(type_params);
            inside(walker);
        });
    }

    fn type_params(&mut self, type_params: &'a TypeParams) {
        for parameter in type_params {
            let (node, name, bound) = type_param_parts(parameter);
            self.identifier(node, name, Mode::Store, Source::Computed);
            if let Some(bound) = bound {
                self.evaluated_lazily(node, bound);
            }
        }
    }

    fn evaluated_lazily(&mut self, node: NodeId, value: &'a Expr) {
        self.in_scope(ScopeKind::Annotation, node, true, |walker| walker.visit_expr(value));
    }
}

/// The node, the name and the bound.
pub(super) fn type_param_parts(parameter: &ast::TypeParam<NodeId>) -> (NodeId, &str, Option<&Expr>) {
    match parameter {
        ast::TypeParam::TypeVar(variable) => (variable.range, &variable.name, variable.bound.as_deref()),
        ast::TypeParam::ParamSpec(spec) => (spec.range, &spec.name, None),
        ast::TypeParam::TypeVarTuple(tuple) => (tuple.range, &tuple.name, None),
    }
}

fn with_defaults(arguments: &Arguments) -> impl Iterator<Item = &ast::ArgWithDefault<NodeId>> {
    arguments.posonlyargs.iter().chain(&arguments.args).chain(&arguments.kwonlyargs)
}

fn parameters(arguments: &Arguments) -> impl Iterator<Item = &ast::Arg<NodeId>> {
    let collecting = [&arguments.vararg, &arguments.kwarg].into_iter().filter_map(Option::as_deref);
    with_defaults(arguments).map(|parameter| &parameter.def).chain(collecting)
}
