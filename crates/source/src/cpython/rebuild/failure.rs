//! The error for a tree that cannot become a function.

use livescope_anno::NodeId;
use livescope_runtime::Exception;
use livescope_syntax::cpython::Objects;
use livescope_syntax::text::Definition;
use livescope_syntax::{Position, Tree};
use pyo3::prelude::*;
use pyo3::types::PyString;

/// What is wrong, and at which node.
pub(super) struct Failure {
    pub node: NodeId,
    pub message: String,
}

/// A `CompileError` with the caller's node, and the file, line and columns that a `SyntaxError` has.
pub(super) fn compile_error<'py>(
    Failure { node, message }: Failure,
    tree: &Tree,
    objects: &Objects<'py>,
    file: Bound<'py, PyString>,
    written: Option<&Definition>,
) -> PyResult<PyErr> {
    // A lambda's text starts in the middle of its line.
    let line = |number: u32| {
        let (written, (first, column)) = written.map(|it| (it, it.start()))?;
        let text = written.text().lines().nth(number.checked_sub(first)? as usize)?;
        Some(" ".repeat(if number == first { column as usize } else { 0 }) + text)
    };
    // A `SyntaxError` counts characters, from 1.
    let offset = |Position { line: number, column }| {
        let characters = line(number).and_then(|text| Some(text.get(..column as usize)?.chars().count()));
        characters.unwrap_or(column as usize) + 1
    };
    let (start, end) = (tree.start(node), tree.end(node));
    let message = format!("{message}, in an ast.{:?} node", tree.kind(node));
    let class = Exception::CompileError.class(file.py())?;
    let error = class
        .call1((message, (&file, start.line, offset(start), line(start.line), end.line, offset(end))))?;
    error.setattr("node", &objects[node])?;
    Ok(PyErr::from_value(error))
}
