//! `livescope.rebuild`

use livescope::inspect::cpython::Callee;
use livescope::source::cpython as source;
use livescope_runtime::enter;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyMapping};

/// Returns a new function with `tree` as its definition, and the globals, cells and defaults of `fn`.
///
/// Like `resolve`, it means the innermost function under any decorators, unless `tree` is the wrapper's own.
/// `names` gives the new code extra variables, without touching the globals.
#[pyfunction]
#[pyo3(signature = (r#fn, tree, *, names=None))]
pub fn rebuild<'py>(
    r#fn: &Bound<'py, PyAny>,
    tree: &Bound<'py, PyAny>,
    names: Option<Bound<'py, PyMapping>>,
) -> PyResult<Bound<'py, PyFunction>> {
    enter()?;
    let inner = Callee::of(r#fn, true)?.function;
    let original = match Callee::of(r#fn, false) {
        Ok(outer) if !outer.function.is(&inner) && source::is_tree_of(&outer.function, tree)? => {
            outer.function
        }
        _ => inner,
    };
    source::rebuild(&original, tree, names.as_ref())
}
