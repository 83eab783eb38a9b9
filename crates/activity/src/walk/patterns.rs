//! `match` statements. A pattern first reads all that it needs, and captures only once all of it has matched.

use livescope_anno::NodeId;
use livescope_syntax::{self as syntax, Visitor, ast};

use super::Walker;
use super::graph_builder::OpenEdges;
use crate::Mode;
use crate::access::Source;

type Pattern = ast::Pattern<NodeId>;

impl<'a> Walker<'a> {
    pub(super) fn match_statement(&mut self, node: &'a ast::StmtMatch<NodeId>) {
        self.visit_expr(&node.subject);
        let (mut unmatched, mut ends) = (self.builder.go_on(), OpenEdges::new());
        for case in &node.cases {
            self.builder.start(unmatched);
            syntax::walk_pattern(&mut PatternReads(self), &case.pattern);
            let [matches, fails] = self.builder.fork();
            unmatched = if always_matches(&case.pattern) { OpenEdges::new() } else { fails };
            self.builder.start(matches);
            self.captures(&case.pattern);
            // A capture stays when the guard fails.
            if let Some(guard) = &case.guard {
                let [holds, fails] = self.condition(guard);
                unmatched.extend(fails);
                self.builder.start(holds);
            }
            self.visit_body(&case.body);
            ends.extend(self.builder.go_on());
        }
        ends.extend(unmatched);
        self.builder.start(ends);
    }

    /// A pattern that is the root of its tree.
    pub(super) fn lone_pattern(&mut self, pattern: &'a Pattern) {
        syntax::walk_pattern(&mut PatternReads(self), pattern);
        self.captures(pattern);
    }

    fn captures(&mut self, pattern: &'a Pattern) {
        if let Pattern::MatchOr(choice) = pattern {
            let (before, mut ends) = (self.builder.go_on(), OpenEdges::new());
            for alternative in &choice.patterns {
                ends.extend(
                    self.after(before.clone(), |walker| {
                        syntax::limits::deeper(|| walker.captures(alternative))
                    }),
                );
            }
            self.builder.start(if choice.patterns.is_empty() { before } else { ends });
            return;
        }
        syntax::limits::deeper(|| syntax::walk_pattern(&mut PatternCaptures(self), pattern));
        let (node, name) = match pattern {
            Pattern::MatchAs(pattern) => (pattern.range, &pattern.name),
            Pattern::MatchStar(pattern) => (pattern.range, &pattern.name),
            Pattern::MatchMapping(pattern) => (pattern.range, &pattern.rest),
            _ => return,
        };
        if let Some(name) = name {
            self.identifier(node, name, Mode::Store, Source::Computed);
        }
    }
}

/// Visits only the expressions under a pattern.
struct PatternReads<'w, 'a>(&'w mut Walker<'a>);

impl<'a> Visitor<'a> for PatternReads<'_, 'a> {
    fn visit_expr(&mut self, node: &'a ast::Expr<NodeId>) {
        self.0.visit_expr(node);
    }
}

/// Visits only the captures under a pattern.
struct PatternCaptures<'w, 'a>(&'w mut Walker<'a>);

impl<'a> Visitor<'a> for PatternCaptures<'_, 'a> {
    fn visit_expr(&mut self, _: &'a ast::Expr<NodeId>) {}

    fn visit_pattern(&mut self, node: &'a Pattern) {
        self.0.captures(node);
    }
}

/// `_` or `x`, perhaps under `as` or as the last of some alternatives.
fn always_matches(mut pattern: &Pattern) -> bool {
    loop {
        pattern = match pattern {
            Pattern::MatchAs(ast::PatternMatchAs { pattern: None, .. }) => return true,
            Pattern::MatchAs(ast::PatternMatchAs { pattern: Some(inner), .. }) => inner,
            Pattern::MatchOr(ast::PatternMatchOr { patterns, .. }) if !patterns.is_empty() => {
                &patterns[patterns.len() - 1]
            }
            _ => return false,
        };
    }
}
