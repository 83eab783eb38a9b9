//! Text to a tree, with the interpreter's parser for what `rustpython-parser` cannot read.

use std::borrow::Cow;

use livescope_runtime::{Exception, intern, with_deep_stack, without_warnings};
use pyo3::exceptions::{PyMemoryError, PyRecursionError, PySyntaxError};
use pyo3::prelude::*;

use super::from_ast;
use crate::snippet::{Framing, Snippet};
use crate::text::{Definition, nesting_bound};
use crate::tree::Positions;
use crate::{Error, Tree, limits};

/// The file name in the parser's errors and warnings.
const FILE_NAME: &str = "<livescope>";

/// Upper bounds for CPython's parser: the stack for one level of nesting, and the number of levels.
const PARSER_BYTES_PER_LEVEL: usize = 8 << 10;
const PARSER_LEVELS: usize = 6_000;

/// The accuracy at which all of a tree's positions equal those of the running Python.
const EXACT: Positions = if cfg!(Py_3_12) { Positions::Exact } else { Positions::FStringPartsDiffer };

/// Parses one function, lambda or class in any syntax that this interpreter knows.
///
/// Names have the positions that `ast.parse` gives them in their file; see [`with_exact_positions`]
/// for the rest. Raises `LimitExceeded`, or `SyntaxError` if the text is not Python.
pub fn parse_definition(py: Python<'_>, definition: &Definition) -> PyResult<Tree> {
    parse(py, &Snippet::of(definition), Positions::FStringPartsDiffer)
}

/// Parses one expression, which is the root, with the positions that `ast.parse` gives.
pub fn parse_expression(py: Python<'_>, text: &str) -> PyResult<Tree> {
    parse(py, &Snippet::whole(text.trim(), Framing::Expression), EXACT)
}

/// Parses a whole module with the interpreter's own parser, so that a `SyntaxError` is Python's.
pub fn parse_module(py: Python<'_>, text: &str) -> PyResult<Tree> {
    parse_with_interpreter(py, &Snippet::whole(text, Framing::Module))
}

/// The tree of `definition`, numbered as `tree` is, with every position as `ast.parse` gives it.
///
/// The two differ only inside f-strings, whose pieces each version of Python places in its own way.
pub fn with_exact_positions<'a>(
    py: Python<'_>,
    tree: &'a Tree,
    definition: &Definition,
) -> PyResult<Cow<'a, Tree>> {
    if tree.positions <= EXACT {
        return Ok(Cow::Borrowed(tree));
    }
    let exact = parse_with_interpreter(py, &Snippet::of(definition))?;
    if !exact.nodes().map(|node| exact.kind(node)).eq(tree.nodes().map(|node| tree.kind(node))) {
        return Err(
            Exception::Error.new_err(py, "livescope and the interpreter parse this definition differently")
        );
    }
    Ok(Cow::Owned(exact))
}

fn parse(py: Python<'_>, snippet: &Snippet<'_>, tolerated: Positions) -> PyResult<Tree> {
    match crate::parse::parse(snippet) {
        Ok(tree) if tree.positions <= tolerated => Ok(tree),
        Err(error) if error.is_limit() => Err(limit_exceeded(py, &error)),
        _ => parse_with_interpreter(py, snippet),
    }
}

fn limit_exceeded(py: Python<'_>, error: &Error) -> PyErr {
    Exception::LimitExceeded.new_err(py, error.to_string())
}

fn parse_with_interpreter(py: Python<'_>, snippet: &Snippet<'_>) -> PyResult<Tree> {
    limits::check_text(&snippet.text).map_err(|error| limit_exceeded(py, &error))?;
    let needed = (128 << 10) + nesting_bound(&snippet.text).min(PARSER_LEVELS) * PARSER_BYTES_PER_LEVEL;
    let mut tree = with_deep_stack(py, needed, |py| Ok(from_ast(&root(snippet, compile(py, snippet)?)?)?.0))?;
    for id in tree.nodes() {
        let node = &mut tree.nodes[id];
        if node.kind.layout().has_positions {
            (node.start, node.end) = (snippet.in_file(node.start), snippet.in_file(node.end));
        }
    }
    tree.shrink_to_fit();
    Ok(tree)
}

fn compile<'py>(py: Python<'py>, snippet: &Snippet<'_>) -> PyResult<Bound<'py, PyAny>> {
    let mode = if snippet.is_expression() { "eval" } else { "exec" };
    let only_ast = py.import(intern!(py, "_ast"))?.getattr(intern!(py, "PyCF_ONLY_AST"))?;
    let compile = py.import(intern!(py, "builtins"))?.getattr(intern!(py, "compile"))?;
    let parsed = without_warnings(py, FILE_NAME, || {
        compile.call1((&*snippet.text, FILE_NAME, mode, only_ast, true, 0))
    });
    parsed.map_err(|error| {
        if error.is_instance_of::<PyRecursionError>(py) || error.is_instance_of::<PyMemoryError>(py) {
            Exception::LimitExceeded
                .new_err(py, format!("the code is nested too deeply for Python's parser ({error})"))
        } else {
            error
        }
    })
}

/// Extracts the definition from the text that was wrapped around it for parsing.
fn root<'py>(snippet: &Snippet<'_>, parsed: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let body = |node: Bound<'py, PyAny>| node.getattr(intern!(node.py(), "body"));
    let only_statement = |node| match body(node)? {
        statements if statements.len()? == 1 => statements.get_item(0),
        _ => Err(PySyntaxError::new_err("expected one definition")),
    };
    match snippet.framing {
        Framing::Module => Ok(parsed),
        Framing::Expression | Framing::Lambda => body(parsed),
        Framing::Statement => only_statement(parsed),
        Framing::IndentedStatement => only_statement(only_statement(parsed)?),
    }
}
