//! Gives each node of a rewritten tree a position in the user's file.

use std::ops::Range;

use livescope_anno::Table;
use livescope_syntax::{Kind, Position, Tree};

use crate::cpython::parsed::ParsedFunction;

/// Puts the root where the original's is. A node that then has no position in the original's lines, such as
/// one that was built by hand or parsed from a template, takes its parent's.
pub(super) fn assign(tree: &mut Tree, original: Option<&ParsedFunction>, first_line: u32) {
    let root = tree.root();
    let own = span(tree, root);
    let target = match original {
        Some(original) => span(original.tree(), original.tree().root()),
        None if own.start.line > 0 => own.clone(),
        None => Position { line: first_line.max(1), column: 0 }..Position::default(),
    };
    let lines = original.and_then(ParsedFunction::written).map_or(1..=i32::MAX as u32, |text| text.lines());

    // A tree that was parsed from the definition's own text counts from line 1, with no indentation.
    let height = |span: &Range<Position>| span.end.line.checked_sub(span.start.line);
    let is_same_text = own.start.line > 0 && height(&own) == height(&target);
    let is_lambda = tree.kind(root) == Kind::Lambda;
    let moved = |at: Position| {
        let shift = |value: u32, from: u32, to: u32| value.saturating_add(to).saturating_sub(from);
        let keeps_column = is_lambda && at.line != own.start.line;
        Position {
            line: shift(at.line, own.start.line, target.start.line),
            column: if keeps_column {
                at.column
            } else {
                shift(at.column, own.start.column, target.start.column)
            },
        }
    };

    let mut inherited: Table<_, _> = tree.nodes().map(|_| ordered(target.clone())).collect();
    for node in tree.nodes() {
        let mut own = span(tree, node);
        if is_same_text && own.start.line > 0 {
            own = moved(own.start)..if own.end.line > 0 { moved(own.end) } else { own.end };
        }
        let placed = match inherited[node].clone() {
            _ if node != root && lines.contains(&own.start.line) => ordered(own),
            // Python reports an attribute on the last of its lines.
            parent if tree.kind(node) == Kind::Attribute && parent.end.line > parent.start.line => {
                parent.start..parent.start
            }
            parent => parent,
        };
        tree.children(node).for_each(|child| inherited[child] = placed.clone());
        tree.set_span(node, placed);
    }
}

fn span(tree: &Tree, node: livescope_anno::NodeId) -> Range<Position> {
    tree.start(node)..tree.end(node)
}

/// Python refuses a span that ends before it starts.
fn ordered(span: Range<Position>) -> Range<Position> {
    span.start..span.end.max(span.start)
}
