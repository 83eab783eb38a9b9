//! Resolving a name in an annotation against the enclosing scopes, which have already finished running.
//!
//! ```python
//! def make(Config):
//!     def run(config: "Config"): ...   # not the global `Config`, and its value is gone
//! ```

use std::collections::HashSet;

use livescope_inspect_compat::cpython::Callee;
use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::code::Code;
use livescope_runtime::{class, function, unless_raised};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyType};

use super::variables::global;

type Object<'py> = Bound<'py, PyAny>;

/// What the enclosing scopes say about a name in a function's signature.
pub(super) enum Enclosing<'py> {
    /// No scope that can still be found binds it.
    Unbound,
    /// A member of the function's class.
    Member(Object<'py>),
    /// A local of an enclosing function. Its value is no longer available.
    Lost,
}

/// Whether `name`, in the text of one of the function's annotations, means a variable whose value is gone.
pub fn is_lost_variable<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
) -> PyResult<bool> {
    Ok(matches!(enclosing(function, name)?, Enclosing::Lost))
}

/// Follows the qualified name of the function from the globals.
pub(super) fn enclosing<'py>(
    function: &Bound<'py, PyFunction>,
    name: &Bound<'py, PyString>,
) -> PyResult<Enclosing<'py>> {
    let (py, code) = (function.py(), function::code(function)?);
    let qualified = code.qualified_name().to_string();
    let (path, is_in_function) = match (qualified.split_once(".<locals>"), qualified.rsplit_once('.')) {
        (Some((function, _)), _) => (function, true),
        (_, Some((class, _))) => (class, false),
        _ => return Ok(Enclosing::Unbound),
    };
    let mut parts = path.split('.').map(|part| PyString::new(py, part));
    let mut outer = global(function, &parts.next().expect("split gives a part"), Evaluate::None)?.value.ok();
    for part in parts {
        outer =
            outer.map(|base| attribute(&base, &part, Evaluate::None)).transpose()?.and_then(|it| it.found());
    }
    let Some(outer) = outer else { return Ok(Enclosing::Unbound) };
    if is_in_function {
        let Some(callee) = unless_raised(py, Callee::of(&outer, true))? else {
            return Ok(Enclosing::Unbound);
        };
        let is_lost = is_bound_around(function::code(&callee.function)?, &code, name);
        return Ok(if is_lost { Enclosing::Lost } else { Enclosing::Unbound });
    }
    // In `def date(self, day: date)`, the method is bound only after its header has run.
    let member = outer
        .cast()
        .ok()
        .and_then(|class| class::own_member(class, name))
        .filter(Bound::is_instance_of::<PyType>);
    Ok(member.map_or(Enclosing::Unbound, Enclosing::Member))
}

/// Whether a function on the way from `outermost` to `inner` has a variable called `name`.
fn is_bound_around<'py>(outermost: Code<'py>, inner: &Code<'py>, name: &Bound<'py, PyString>) -> bool {
    let is_among = |names: &[Object<'py>]| names.iter().any(|other| other.eq(name).unwrap_or(false));
    let (mut pending, mut seen) = (vec![(outermost, false)], HashSet::new());
    while let Some((code, is_bound)) = pending.pop() {
        let variables = code.variables();
        let is_bound = is_bound || is_among(&variables[..variables.len() - code.free_variables().len()]);
        for child in code.children() {
            if child.object().is(inner.object()) {
                let is_class = code.flags() & ffi::CO_OPTIMIZED == 0;
                return is_bound || is_class && is_among(code.names());
            } else if seen.insert(child.object().as_ptr()) {
                pending.push((child, is_bound));
            }
        }
    }
    false
}
