//! The position of an `ast` object in its file.

use std::ops::Range;

use livescope_syntax::Position;
use livescope_syntax::cpython::from_ast;
use pyo3::prelude::*;

/// The node's own span. One with no position, such as `ast.arguments` or a node built by hand, has that of
/// the nodes inside it. What is not a well-formed node is a `TypeError` or a `ValueError`.
pub fn span_of(node: &Bound<'_, PyAny>) -> PyResult<Option<Range<Position>>> {
    let number = |name| node.getattr(name).and_then(|it| it.extract::<u32>()).unwrap_or(0);
    let start = Position { line: number("lineno"), column: number("col_offset") };
    if start.line > 0 {
        return Ok(Some(
            start..Position { line: number("end_lineno"), column: number("end_col_offset") }.max(start),
        ));
    }
    let (tree, _) = from_ast(node)?;
    let placed = || tree.nodes().filter(|&node| tree.start(node).line > 0);
    let (start, end) = (placed().map(|it| tree.start(it)).min(), placed().map(|it| tree.end(it)).max());
    Ok(start.zip(end).map(|(start, end)| start..end.max(start)))
}
