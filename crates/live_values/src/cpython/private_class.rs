//! The class whose name the compiler put in front of a function's private names.

use livescope_activity::mangle;
use livescope_syntax::Tree;
use pyo3::prelude::*;

/// `None` if there is no such class, or the tree has no private name.
pub(super) fn private_class(code: &Bound<'_, PyAny>, tree: &Tree) -> PyResult<Option<String>> {
    let symbols = tree.symbols();
    let private: Vec<_> = symbols.iter().filter(|name| mangle("C", name).is_some()).collect();
    if private.is_empty() {
        return Ok(None);
    }
    let qualified: String = code.getattr("co_qualname")?.extract()?;
    if let Some(class) = innermost_class(&qualified) {
        return Ok(Some(class.into()));
    }
    // A `def` that was declared `global` has a bare qualified name, but its names still tell.
    for table in ["co_names", "co_varnames", "co_freevars"] {
        for name in code.getattr(table)?.extract::<Vec<String>>()? {
            let class = private.iter().find_map(|private| name.strip_suffix(private)?.strip_prefix('_'));
            if let Some(class) = class.filter(|_| symbols.find(&name).is_none()) {
                return Ok(Some(class.into()));
            }
        }
    }
    Ok(None)
}

/// `B` for `A.f.<locals>.B.g.<locals>.h`: what `<locals>` follows is a function.
fn innermost_class(qualified: &str) -> Option<&str> {
    let inner_first = || qualified.rsplit('.');
    let is_class = |&(name, next): &(&str, &str)| next != "<locals>" && !name.starts_with('<');
    inner_first().skip(1).zip(inner_first()).find(is_class).map(|(name, _)| name)
}
