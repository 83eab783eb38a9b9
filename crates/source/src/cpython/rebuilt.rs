//! The trees of code that `rebuild` made, each kept for as long as its code lives.

use std::sync::Arc;

use ahash::AHashMap;
use livescope_anno::NodeId;
use livescope_cache::cpython::WeakMap;
use livescope_runtime::Exception;
use livescope_runtime::code::Code;
use livescope_syntax::cpython::{from_ast, keep_constants, to_ast};
use livescope_syntax::{Kind, Tree};
use pyo3::prelude::*;

use super::definition::describe;
use super::parsed::ParsedFunction;

/// The tree of the rebuilt function, and this code's node in it if that is unambiguous.
static BY_CODE: WeakMap<(Arc<ParsedFunction>, Option<NodeId>)> = WeakMap::new();

/// Records the tree of `code`, and of everything nested in it.
pub(super) fn register(code: &Code<'_>, parsed: ParsedFunction) -> PyResult<()> {
    let parsed = Arc::new(parsed);
    BY_CODE.insert(code.object(), (parsed.clone(), Some(parsed.tree().root())))?;
    let mut pending: Vec<_> = code.children().collect();
    let nodes = if pending.is_empty() { AHashMap::new() } else { nested_definitions(parsed.tree()) };
    while let Some(nested) = pending.pop() {
        let node = nodes.get(&(nested.name().to_string_lossy().into_owned(), nested.first_line()));
        BY_CODE.insert(nested.object(), (parsed.clone(), node.copied().flatten()))?;
        pending.extend(nested.children());
    }
    Ok(())
}

/// `None` if `rebuild` did not make this code.
pub(super) fn find(code: &Code<'_>) -> PyResult<Option<Arc<ParsedFunction>>> {
    let py = code.object().py();
    let Some((outer, node)) = BY_CODE.get(code.object()) else { return Ok(None) };
    let Some(node) = node else {
        let message = format!(
            "no source for {}: it is inside a rebuilt function, where its name and line fit no one definition",
            describe(code)
        );
        return Err(Exception::SourceUnavailable.new_err(py, message));
    };
    if node == outer.tree().root() {
        return Ok(Some(outer));
    }
    let mut found = None;
    let root = to_ast(py, outer.tree(), |id, object, _| {
        found = found.take().or_else(|| (id == node).then(|| object.clone()));
        Ok(())
    })?;
    let (mut tree, objects) = from_ast(&found.unwrap_or(root))?;
    keep_constants(&mut tree, &objects)?;
    Ok(Some(Arc::new(ParsedFunction::from_tree(code, tree, outer.written().cloned()))))
}

/// Each definition by the name and first line of its code. The node is `None` if several share both.
fn nested_definitions(tree: &Tree) -> AHashMap<(String, u32), Option<NodeId>> {
    let mut nodes = AHashMap::new();
    for node in tree.nodes().skip(1) {
        let name = match (tree.kind(node), tree.identifier(node)) {
            (Kind::Lambda, _) => "<lambda>",
            (Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef, Some(name)) => {
                &tree.symbols()[name]
            }
            _ => continue,
        };
        let first = tree.children_in(node, "decorator_list").next().unwrap_or(node);
        nodes.entry((name.into(), tree.start(first).line)).and_modify(|it| *it = None).or_insert(Some(node));
    }
    nodes
}
