//! Expressions.

use livescope_anno::{Id, NodeId};
use livescope_qual_names::Name;
use livescope_syntax::{Numbered, Visitor, ast, walk_expr};

use super::{Expr, Walker, mode_of};
use crate::access::{AccessId, AccessKey, Source, Target};
use crate::{Mode, ScopeKind, Usage};

impl<'a> Walker<'a> {
    pub(super) fn expression(&mut self, node: &'a Expr) {
        match node {
            Expr::Attribute(ast::ExprAttribute { ctx, .. })
            | Expr::Subscript(ast::ExprSubscript { ctx, .. }) => {
                walk_expr(self, node);
                self.member(node, mode_of(*ctx));
            }
            Expr::Call(call) => {
                walk_expr(self, node);
                if let Some(callee) = self.read_at(call.func.id()) {
                    self.found.accesses[callee].usage = Usage::Called;
                }
            }
            Expr::NamedExpr(walrus) => {
                self.visit_expr(&walrus.value);
                self.walrus_target(&walrus.target);
            }
            Expr::IfExp(choice) => self.branch(
                &choice.test,
                |walker| walker.visit_expr(&choice.body),
                |walker| walker.visit_expr(&choice.orelse),
            ),
            Expr::BoolOp(ast::ExprBoolOp { values: operands, .. })
            | Expr::Compare(ast::ExprCompare { comparators: operands, .. })
                if operands.len() > 1 =>
            {
                let [holds, fails] = self.condition(node);
                self.builder.start(holds.into_iter().chain(fails));
            }
            Expr::Dict(dict) => {
                let mut keys = dict.keys.iter();
                for value in &dict.values {
                    self.visit_all(keys.next().into_iter().flatten().chain([value]));
                }
                self.visit_all(keys.flatten());
            }
            Expr::Lambda(lambda) => self.lambda(lambda),
            Expr::ListComp(ast::ExprListComp { range, elt, generators })
            | Expr::SetComp(ast::ExprSetComp { range, elt, generators }) => {
                self.comprehension(*range, generators, &[elt], false);
            }
            Expr::DictComp(dict) => {
                self.comprehension(dict.range, &dict.generators, &[&dict.key, &dict.value], false)
            }
            Expr::GeneratorExp(lazy) => self.comprehension(lazy.range, &lazy.generators, &[&lazy.elt], true),
            _ => walk_expr(self, node),
        }
    }

    /// Records a use of an attribute or item whose parts have been visited.
    pub(super) fn member(&mut self, node: &'a Expr, mode: Mode) {
        let name = self.found.names.at(node.id());
        let parts = name.map(|name| self.found.names[name]);
        let (base, target, is_named) = match node {
            Expr::Attribute(attribute) => {
                let Some(base) = self.read_at(attribute.value.id()) else { return };
                let written = match parts {
                    Some(Name::Attribute { name, .. }) => name,
                    _ => self.found.symbols.intern(&attribute.attr),
                };
                (base, Target::Attribute { base, name: self.mangled(written) }, true)
            }
            Expr::Subscript(subscript) => {
                let Some(base) = self.read_at(subscript.value.id()) else { return };
                let key = match parts {
                    Some(Name::Item { key, .. }) => match self.found.names[key] {
                        Name::Literal(literal) => AccessKey::Literal(literal),
                        _ => self
                            .named_read_at(subscript.slice.id())
                            .map_or(AccessKey::Computed, AccessKey::Read),
                    },
                    _ => AccessKey::Computed,
                };
                (base, Target::Item { base, key }, !matches!(key, AccessKey::Computed))
            }
            _ => return,
        };
        let base = &mut self.found.accesses[base];
        let name = name.filter(|_| is_named && base.name.is_some());
        // The store of `a.b += 1` comes second, and leaves `a` the base of the read.
        if !self.found.by_node.has(node.id()) {
            base.usage = match mode {
                Mode::Read if name.is_some() => Usage::Base,
                Mode::Read => Usage::Escapes,
                _ => Usage::StoredInto,
            };
        }
        self.record(node.id(), name, mode, target);
    }

    fn walrus_target(&mut self, target: &'a Expr) {
        let Expr::Name(name) = target else { return self.visit_expr(target) };
        let (inner, scopes) = (self.scope, &self.found.scopes.scopes);
        let frame = scopes[inner].frame;
        while scopes[self.scope].kind == ScopeKind::Comprehension
            && let Some(parent) = scopes[self.scope].parent
        {
            self.scope = parent;
        }
        let store = AccessId::from_index(self.found.accesses.len());
        self.name(name, Mode::Store, Source::Computed);
        self.found.accesses[store].frame = frame;
        self.scope = inner;
    }

    fn comprehension(
        &mut self,
        node: NodeId,
        clauses: &'a [ast::Comprehension<NodeId>],
        results: &[&'a Expr],
        is_lazy: bool,
    ) {
        self.visit_all(clauses.first().map(|first| &first.iter));
        self.in_scope(ScopeKind::Comprehension, node, is_lazy, |walker| walker.clauses(clauses, results));
    }
}
