//! Statements.

use livescope_anno::NodeId;
use livescope_syntax::{Numbered, Visitor, ast, walk_expr, walk_stmt};

use super::control::{Jump, TryParts};
use super::{Expr, Stmt, Walker};
use crate::access::Source;
use crate::{Import, Mode, Usage};

impl<'a> Walker<'a> {
    pub(super) fn statement(&mut self, node: &'a Stmt) {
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
                self.any_loop(None, Some(&$loop.target), &$loop.body, &$loop.orelse);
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
                self.try_finally(parts, &$try.finalbody);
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
            Stmt::If(choice) => {
                self.visit_expr(&choice.test);
                self.either(
                    |walker| walker.visit_body(&choice.body),
                    |walker| walker.visit_body(&choice.orelse),
                );
            }
            Stmt::For(each) => for_loop!(each),
            Stmt::AsyncFor(each) => for_loop!(each),
            Stmt::While(repeated) => {
                self.any_loop(Some(&repeated.test), None, &repeated.body, &repeated.orelse)
            }
            Stmt::With(ast::StmtWith { items, body, .. })
            | Stmt::AsyncWith(ast::StmtAsyncWith { items, body, .. }) => {
                self.with(items, body);
            }
            Stmt::Match(choice) => self.match_cases(choice),
            Stmt::Try(attempt) => attempt!(attempt, false),
            Stmt::TryStar(attempt) => attempt!(attempt, true),
            Stmt::Return(_) | Stmt::Raise(_) => {
                walk_stmt(self, node);
                self.leave();
            }
            Stmt::Break(_) => self.jump(Jump::Break),
            Stmt::Continue(_) => self.jump(Jump::Continue),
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
        self.visit_expr(&node.annotation);
    }

    fn import(&mut self, alias: &ast::Alias<NodeId>, from: Option<&ast::StmtImportFrom<NodeId>>) {
        let mangled = |name: &str| self.private.mangle(name).unwrap_or_else(|| name.to_owned());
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
