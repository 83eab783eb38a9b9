//! A function's tree, with the text that goes with it.

use std::borrow::Cow;

use livescope_runtime::Once;
use livescope_runtime::code::Code;
use livescope_syntax::cpython::{to_ast, with_exact_positions};
use livescope_syntax::text::Definition;
use livescope_syntax::{Kind, Tree};
use pyo3::prelude::*;

use super::compiled::with_compiler_stack;
use super::private_class::private_class;

/// The tree that a function's code was compiled from. It holds no live value.
pub struct ParsedFunction {
    tree: Tree,
    private_class: Option<String>,
    text: Text,
}

enum Text {
    /// The tree was parsed from this.
    Written(Definition),
    /// The tree was given to `rebuild`. Its positions are still those of the original, if that had a text.
    Rebuilt { original: Option<Definition>, unparsed: Once<Definition> },
}

impl ParsedFunction {
    pub(super) fn from_text(code: &Code<'_>, tree: Tree, definition: Definition) -> Self {
        Self { private_class: private_class(code, &tree), tree, text: Text::Written(definition) }
    }

    pub(super) fn from_tree(code: &Code<'_>, tree: Tree, original: Option<Definition>) -> Self {
        let text = Text::Rebuilt { original, unparsed: Once::new() };
        Self { private_class: private_class(code, &tree), tree, text }
    }

    /// The tree. Its positions equal those of `ast.parse`, except for the pieces of f-strings.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The tree with the same node ids, and every position exactly as `ast.parse` gives it.
    pub fn tree_with_exact_positions(&self, py: Python<'_>) -> PyResult<Cow<'_, Tree>> {
        match &self.text {
            Text::Written(definition) => with_exact_positions(py, &self.tree, definition),
            Text::Rebuilt { .. } => Ok(Cow::Borrowed(&self.tree)),
        }
    }

    /// The class whose name is put in front of the tree's private names, if it has any.
    pub fn private_class(&self) -> Option<&str> {
        self.private_class.as_deref()
    }

    /// The text of the tree. For a rebuilt function, that is what `ast.unparse` makes of it.
    pub fn definition(&self, py: Python<'_>) -> PyResult<&Definition> {
        match &self.text {
            Text::Written(definition) => Ok(definition),
            Text::Rebuilt { unparsed, .. } => unparsed.get_or_try_init(py, || self.unparse(py)),
        }
    }

    /// The user's text, which the tree's positions refer to. For a rebuilt function, it is the original's.
    pub fn written(&self) -> Option<&Definition> {
        match &self.text {
            Text::Written(definition) => Some(definition),
            Text::Rebuilt { original, .. } => original.as_ref(),
        }
    }

    fn unparse(&self, py: Python<'_>) -> PyResult<Definition> {
        let text: String = with_compiler_stack(py, self.tree.depth(), |py| {
            py.import("ast")?.call_method1("unparse", (to_ast(py, &self.tree, |_, _, _| Ok(()))?,))?.extract()
        })?;
        let (tree, root) = (&self.tree, self.tree.root());
        let first = tree.children_in(root, "decorator_list").next().unwrap_or(root);
        Ok(Definition::generated(&text, tree.start(first).line, tree.kind(root) == Kind::Lambda))
    }
}
