//! A tree of `ast` objects as the passes see it.

use livescope::activity::{Activity, Options};
use livescope::syntax::Tree;
use livescope::syntax::cpython::{Objects, Reading, from_ast_with};
use pyo3::prelude::*;

use super::field::Field;
use super::keys::{Key, Keys};

/// Reads a caller's tree. The `EXTRA_LOOP_TEST` of a `for` becomes a part of its target, since it runs at the
/// start of each iteration.
pub fn read_tree<'py>(root: &Bound<'py, PyAny>, reading: Reading) -> PyResult<(Tree, Objects<'py>)> {
    let py = root.py();
    let key = Keys::get(py)?.object(py, Key::ExtraLoopTest);
    from_ast_with(root, reading, &|statement, target| {
        let Some(test) = Field::default().get(statement, key)?.filter(|test| !test.is_none()) else {
            return Ok(target);
        };
        let ast = py.import("ast")?;
        ast.call_method1("Tuple", ([test, target], ast.call_method0("Store")?))
    })
}

/// The activity of a caller's tree, as the running Python would compile it.
pub fn activity_of(tree: &Tree) -> Activity {
    Activity::with_options(tree, Options::default().deferred_annotations(cfg!(Py_3_14)))
}
