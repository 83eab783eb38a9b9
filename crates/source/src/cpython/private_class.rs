//! The class whose name the compiler put in front of a function's private names.

use livescope_runtime::code::Code;
use livescope_syntax::{Tree, mangle};
use pyo3::prelude::*;
use pyo3::types::PyString;

/// `None` if there is no such class, or the tree has no private name.
pub(super) fn private_class(code: &Code<'_>, tree: &Tree) -> Option<String> {
    let symbols = tree.symbols();
    let private: Vec<_> = symbols.iter().filter(|name| mangle("C", name).is_some()).collect();
    if private.is_empty() {
        return None;
    }
    if let Some(class) = innermost_class(&code.qualified_name().to_string_lossy()) {
        return Some(class.into());
    }
    // A `def` that was declared `global` has no class in its qualified name, so infer the class from its mangled
    // names.
    code.names().iter().chain(code.variables()).find_map(|name| {
        let name = name.cast::<PyString>().ok()?.to_string_lossy();
        let class = private.iter().find_map(|private| name.strip_suffix(private)?.strip_prefix('_'))?;
        symbols.find(&name).is_none().then(|| class.into())
    })
}

/// `B` for `A.f.<locals>.B.g.<locals>.h`. A name just before `<locals>` is a function, not a class.
fn innermost_class(qualified: &str) -> Option<&str> {
    let inner_first = || qualified.rsplit('.');
    let is_class = |&(name, next): &(&str, &str)| next != "<locals>" && !name.starts_with('<');
    inner_first().skip(1).zip(inner_first()).find(is_class).map(|(name, _)| name)
}
