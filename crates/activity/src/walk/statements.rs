//! Statements.

use livescope_anno::NodeId;
use livescope_syntax::{Numbered, Visitor, ast, walk_expr, walk_stmt};

use super::control::LoopHead;
use super::exceptions::TryParts;
use super::{Expr, Stmt, Walker};
use crate::access::Source;
use crate::graph::{EdgeKind, Event};
use crate::{Import, Mode, ScopeKind, Usage};

impl<'a> Walker<'a> {
    pub(super) fn statement(&mut self, node: &'a Stmt) {
        self.event(Event::Enter(node.id()));
        self.parts_of_statement(node);
        self.event(Event::Leave(node.id()));
        match node {
            Stmt::Return(_) => self.builder.jump(EdgeKind::Return),
            Stmt::Raise(_) => self.builder.jump(EdgeKind::Raise),
            Stmt::Break(_) => self.builder.jump(EdgeKind::Break),
            Stmt::Continue(_) => self.builder.jump(EdgeKind::Continue),
            _ => {}
        }
    }

    fn parts_of_statement(&mut self, node: &'a Stmt) {
        // The synchronous and asynchronous forms have the same fields, in different types.
        macro_rules! function {
            ($def:expr) => {
                self.function(
                    $def.range,
                    &$def.name,
                    &$def.decorator_list,
                    &$def.type_params,
                    &$def.args,
                    $def.returns.as_deref(),
                    &$def.body,
                )
            };
        }
        macro_rules! for_loop {
            ($loop:expr) => {{
                self.visit_expr(&$loop.iter);
                self.loop_statement(
                    $loop.range,
                    LoopHead::For { target: &$loop.target },
                    &$loop.body,
                    &$loop.orelse,
                );
            }};
        }
        macro_rules! attempt {
            ($try:expr, $is_star:expr) => {{
                let parts = TryParts {
                    body: &$try.body,
                    handlers: &$try.handlers,
                    orelse: &$try.orelse,
                    is_star: $is_star,
                };
                self.try_statement(parts, &$try.finalbody);
            }};
        }
        match node {
            Stmt::Assign(assign) => self.assign(&assign.targets, &assign.value),
            Stmt::AugAssign(update) => self.update(&update.target, &update.value),
            Stmt::AnnAssign(annotated) => self.annotated(annotated),
            Stmt::FunctionDef(def) => function!(def),
            Stmt::AsyncFunctionDef(def) => function!(def),
            Stmt::ClassDef(class) => self.class(class),
            Stmt::TypeAlias(alias) => self.type_alias(alias),
            Stmt::If(choice) => self.if_statement(choice),
            Stmt::For(each) => for_loop!(each),
            Stmt::AsyncFor(each) => for_loop!(each),
            Stmt::While(repeated) => self.loop_statement(
                repeated.range,
                LoopHead::While { test: &repeated.test },
                &repeated.body,
                &repeated.orelse,
            ),
            Stmt::With(ast::StmtWith { items, body, .. })
            | Stmt::AsyncWith(ast::StmtAsyncWith { items, body, .. }) => {
                self.with_statement(items, body);
            }
            Stmt::Match(choice) => self.match_statement(choice),
            Stmt::Try(attempt) => attempt!(attempt, false),
            Stmt::TryStar(attempt) => attempt!(attempt, true),
            Stmt::Assert(assertion) => self.assertion(assertion),
            Stmt::Import(import) => import.names.iter().for_each(|alias| self.import(alias, None)),
            Stmt::ImportFrom(import) => {
                import.names.iter().for_each(|alias| self.import(alias, Some(import)))
            }
            Stmt::Global(ast::StmtGlobal { range, names })
            | Stmt::Nonlocal(ast::StmtNonlocal { range, names }) => {
                let mode = if node.is_global_stmt() { Mode::Global } else { Mode::Nonlocal };
                names.iter().for_each(|name| self.identifier(*range, name, mode, Source::Computed));
            }
            _ => walk_stmt(self, node),
        }
    }

    fn assign(&mut self, targets: &'a [Expr], value: &'a Expr) {
        self.visit_expr(value);
        let source = match value {
            Expr::Call(call) => self.named_read_at(call.func.id()).map(Source::Instance),
            _ => self.named_read_at(value.id()).map(Source::Alias),
        };
        for target in targets {
            match target {
                Expr::Name(name) => self.name(name, Mode::Store, source.unwrap_or(Source::Computed)),
                _ => self.visit_expr(target),
            }
        }
        if let (Some(Source::Alias(read)), [Expr::Name(_)]) = (source, targets) {
            self.found.accesses[read].usage = Usage::Aliased;
        }
    }

    fn update(&mut self, target: &'a Expr, value: &'a Expr) {
        walk_expr(self, target);
        self.use_target(target, Mode::Read);
        self.visit_expr(value);
        self.use_target(target, Mode::Store);
    }

    fn use_target(&mut self, target: &'a Expr, mode: Mode) {
        match target {
            Expr::Name(name) => self.name(name, mode, Source::Computed),
            _ => self.member(target, mode),
        }
    }

    fn annotated(&mut self, node: &'a ast::StmtAnnAssign<NodeId>) {
        match (&node.value, &*node.target) {
            (Some(value), target) => self.assign(std::slice::from_ref(target), value),
            // `(x): int` does not make `x` a local.
            (None, Expr::Name(_)) if !node.simple => {}
            (None, target) => {
                walk_expr(self, target);
                self.use_target(target, Mode::Annotate);
            }
        }
        if self.found.scopes.scopes[self.scope].kind == ScopeKind::Function {
            // Python never evaluates it, but compilers read it: its names count as reads, and `:=` need not run.
            self.optional(|walker| walker.visit_expr(&node.annotation));
        } else {
            self.annotations(node.range, [&*node.annotation].into_iter());
        }
    }

    fn import(&mut self, alias: &ast::Alias<NodeId>, from: Option<&ast::StmtImportFrom<NodeId>>) {
        let mangled = |name: &str| self.mangling.mangle(name).unwrap_or_else(|| name.to_owned());
        let bound = alias.asname.as_deref().or_else(|| alias.name.split('.').next()).unwrap_or_default();
        let variable = Some(self.found.symbols.intern(&mangled(bound)));
        let import = match from {
            None => Import {
                module: mangled(&alias.name),
                level: 0,
                member: None,
                binds_top_package: alias.asname.is_none(),
                variable,
            },
            Some(_) if alias.name.as_str() == "*" => return,
            Some(from) => Import {
                module: mangled(from.module.as_deref().unwrap_or_default()),
                level: from.level.map_or(0, |level| level.to_u32()),
                member: Some(self.found.symbols.intern(&mangled(&alias.name))),
                binds_top_package: false,
                variable,
            },
        };
        let source = Source::Import(self.found.imports.len() as u32);
        self.found.imports.push(import);
        self.identifier(alias.range, bound, Mode::Store, source);
    }
}
