//! Comparing literals that are not in a definition's own code: parameter defaults and class members.

use ahash::AHashMap;
use livescope_runtime::{function, unless_raised};
use livescope_syntax::Constant;
use livescope_syntax::text::literal_defaults;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

/// Whether the live value is a literal that differs from the written one.
pub(super) fn contradicts(written: &Constant, live: &Constant) -> bool {
    written != live && *written != Constant::Other && *live != Constant::Other
}

/// Whether a literal default in `header` differs from the function's actual default.
pub(super) fn has_other_defaults(function: &Bound<'_, PyFunction>, header: &str) -> PyResult<bool> {
    let py = function.py();
    let (positional, by_keyword) = (function::defaults(function), function::keyword_defaults(function));
    let code = function::code(function)?;
    let from_end: AHashMap<String, usize> =
        code.parameters().positional.iter().rev().map(ToString::to_string).zip(1..).collect();
    // Parsing a string with an invalid escape would repeat Python's warning about it.
    for (name, written) in literal_defaults(header).into_iter().filter(|(_, written)| !written.contains('\\'))
    {
        let live = match from_end.get(name) {
            Some(&back) => {
                positional.as_ref().and_then(|all| all.get_item(all.len().checked_sub(back)?).ok())
            }
            None => by_keyword.as_ref().and_then(|all| all.get_item(name).ok()?),
        };
        let Some(live) = live else { continue };
        if let Some(literal) = unless_raised(py, py.import("ast")?.call_method1("literal_eval", (written,)))?
            && contradicts(&Constant::of(&literal)?, &Constant::of(&live)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
