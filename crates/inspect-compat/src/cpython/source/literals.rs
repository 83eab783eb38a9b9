//! Literals that a definition's own code does not hold: defaults, and the members of a class.

use ahash::AHashMap;
use livescope_runtime::function::{defaults, keyword_defaults};
use livescope_syntax::text::literal_defaults;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyFunction, PyInt, PyString};

use super::evidence::ordinary;
use super::same_code::is_same;

/// Whether `live` is a plain value too, and another one than `literal`.
pub(super) fn contradicts<'py>(literal: &Bound<'py, PyAny>, live: &Bound<'py, PyAny>) -> PyResult<bool> {
    Ok(is_plain(literal) && is_plain(live) && !is_same(literal, live)?)
}

/// A class's `None` is often filled in later, but a default's is not.
fn contradicts_default<'py>(literal: &Bound<'py, PyAny>, live: &Bound<'py, PyAny>) -> PyResult<bool> {
    Ok(literal.is_none() && is_plain(live)
        || live.is_none() && is_plain(literal)
        || contradicts(literal, live)?)
}

fn is_plain(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyBytes>()
}

/// Whether `header` gives a parameter another literal default than the function has.
pub(super) fn has_other_defaults(function: &Bound<'_, PyFunction>, header: &str) -> PyResult<bool> {
    let py = function.py();
    let (positional, by_keyword) = (defaults(function), keyword_defaults(function));
    if positional.is_none() && by_keyword.is_none() {
        return Ok(false);
    }
    let code = function.getattr("__code__")?;
    let mut names: Vec<String> = code.getattr("co_varnames")?.extract()?;
    names.truncate(code.getattr("co_argcount")?.extract()?);
    let from_end: AHashMap<&str, usize> = names.iter().rev().map(String::as_str).zip(1..).collect();
    // An unknown escape would warn again.
    for (name, written) in literal_defaults(header).into_iter().filter(|(_, written)| !written.contains('\\'))
    {
        let live = match from_end.get(name) {
            Some(&back) => {
                positional.as_ref().and_then(|all| all.get_item(all.len().checked_sub(back)?).ok())
            }
            None => by_keyword.as_ref().and_then(|all| all.get_item(name).ok()?),
        };
        let Some(live) = live else { continue };
        match py.import("ast")?.call_method1("literal_eval", (written,)) {
            Ok(literal) if contradicts_default(&literal, &live)? => return Ok(true),
            Ok(_) => {}
            Err(error) => drop(ordinary(py, error)?),
        }
    }
    Ok(false)
}
