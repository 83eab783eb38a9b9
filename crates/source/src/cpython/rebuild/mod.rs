//! From a tree back to a live function.
//!
//! Python has no way to compile one function on its own. So the tree is put in a *scaffold*, a module that
//! gives it the same surroundings as the original:
//!
//! ```python
//! class C:                            # private names are mangled as before
//!     def cells(n, __class__, shift):     # the original's free variables, and `names`
//!         def rebuilt(self, x): ...           # the tree, with no decorators, defaults or annotations
//! ```
//!
//! The scaffold is compiled but never run. The innermost code is taken out, given the original's names, and
//! joined with the original's globals, cells and defaults.

mod cells;
mod defaults;
mod failure;
mod parts;
mod positions;
mod scaffold;

use livescope_runtime::{function, intern};
use livescope_syntax::cpython::{Objects, from_ast, keep_constants};
use livescope_syntax::{Kind, Tree};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyMapping};

use self::cells::Cells;
use self::failure::{Failure, compile_error};
pub use self::parts::{compile_definition, with_code};
use self::scaffold::Scaffold;
use super::function::{file_of, parse_function};
use super::parsed::ParsedFunction;
use super::private_class::private_class;
use super::rebuilt;
use super::search::is_lack_of_source;

/// A new function with `tree` as its definition, and the globals, cells, names and defaults of `original`.
///
/// `tree` is an `ast` node of a `def` or a lambda, and is left as it is. `names` are further variables for the
/// new code. A malformed tree is a `TypeError` or a `ValueError`, one that is too deep is `LimitExceeded`, and
/// one that Python refuses is a `CompileError`.
pub fn rebuild<'py>(
    original: &Bound<'py, PyFunction>,
    tree: &Bound<'py, PyAny>,
    names: Option<&Bound<'py, PyMapping>>,
) -> PyResult<Bound<'py, PyFunction>> {
    let (py, old_code) = (original.py(), function::code(original)?);
    let (mut tree, objects) = read_definition(tree)?;
    let parsed = match parse_function(original) {
        Err(error) if is_lack_of_source(py, &error) => None,
        parsed => Some(parsed?),
    };
    positions::assign(&mut tree, parsed.as_deref(), old_code.first_line());
    let written = parsed.and_then(|parsed| parsed.written().cloned());
    let report = |failure: Failure| {
        compile_error(failure, &tree, &objects, file_of(original)?, written.as_ref()).and_then(Err)
    };

    let private_class = private_class(&old_code, &tree);
    let mut cells = Cells::of(original, &old_code, names, private_class.clone())?;
    if let Err(failure) = cells.add_type_parameters(original, &tree)? {
        return report(failure);
    }
    let scaffold = Scaffold::new(&tree, &old_code, &cells.names, private_class.as_deref())?;
    let code = match scaffold.compile(&old_code)? {
        Ok(code) => code,
        Err(failure) => return report(failure),
    };
    let (positional, by_keyword) = match defaults::for_code(&code, original, &tree, &objects)? {
        Ok(defaults) => defaults,
        Err(failure) => return report(failure),
    };

    let closure = cells.closure_for(&code)?;
    let arguments = (code.object(), function::globals(original), py.None(), positional, closure);
    let new = py.get_type::<PyFunction>().call1(arguments)?.cast_into::<PyFunction>()?;
    new.setattr(intern!(py, "__kwdefaults__"), by_keyword)?;
    copy_metadata(original, &new)?;
    rebuilt::register(&code, ParsedFunction::from_tree(&code, tree, written))?;
    Ok(new)
}

/// Whether `tree` has the name and the first line of this function's own definition.
pub fn is_tree_of(function: &Bound<'_, PyFunction>, tree: &Bound<'_, PyAny>) -> PyResult<bool> {
    let (code, (tree, _)) = (function::code(function)?, read_definition(tree)?);
    let name = tree.identifier(tree.root()).map_or("<lambda>", |name| &tree.symbols()[name]);
    Ok(code.name().to_string_lossy() == name
        && match parse_function(function) {
            Ok(own) => own.tree().start(own.tree().root()) == tree.start(tree.root()),
            Err(error) if is_lack_of_source(function.py(), &error) => false,
            Err(error) => return Err(error),
        })
}

/// Reads a `def` or lambda. A module or expression statement around it, as from `ast.parse`, is unwrapped.
fn read_definition<'py>(node: &Bound<'py, PyAny>) -> PyResult<(Tree, Objects<'py>)> {
    let (mut tree, mut objects) = from_ast(node)?;
    let mut root = tree.root();
    while matches!(tree.kind(root), Kind::Module | Kind::Interactive | Kind::Expression | Kind::Expr)
        && let [only] = tree.children(root).take(2).collect::<Vec<_>>()[..]
    {
        root = only;
    }
    let is_definition = |kind| matches!(kind, Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::Lambda);
    let found = tree.kind(root);
    if root != tree.root() {
        (tree, objects) = from_ast(&objects[root])?;
    }
    if !is_definition(tree.kind(tree.root())) {
        return Err(PyTypeError::new_err(format!(
            "expected the tree of one def or lambda, not ast.{found:?}"
        )));
    }
    keep_constants(&mut tree, &objects)?;
    Ok((tree, objects))
}

/// `__dict__` is not copied: its `__wrapped__` would make tools skip the new code.
fn copy_metadata<'py>(original: &Bound<'py, PyFunction>, new: &Bound<'py, PyFunction>) -> PyResult<()> {
    let py = original.py();
    let copy = |name| new.setattr(name, original.getattr(name)?);
    [intern!(py, "__name__"), intern!(py, "__qualname__"), intern!(py, "__module__")]
        .into_iter()
        .try_for_each(copy)?;
    if new.getattr(intern!(py, "__doc__"))?.is_none() {
        copy(intern!(py, "__doc__"))?;
    }
    if cfg!(Py_3_12) {
        copy(intern!(py, "__type_params__"))?;
    }
    // Copying `__annotate__` avoids evaluating lazy annotations.
    if let Some(annotate) = function::annotate(original) {
        new.setattr(intern!(py, "__annotate__"), annotate)?;
    } else if let Some(annotations) = function::annotations(original)? {
        new.setattr(intern!(py, "__annotations__"), annotations.copy()?)?;
    }
    Ok(())
}
