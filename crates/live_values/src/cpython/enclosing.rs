//! The scopes around a function, which the text of an annotation may mean though they have long ended.

use std::collections::HashSet;

use livescope_inspect_compat::cpython::Callee;
use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::intern;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyMappingProxy, PyString, PyTuple, PyType};

use super::frame::{Frame, caught};

type Object<'py> = Bound<'py, PyAny>;

/// What a name in a function's header means to the scopes around it.
pub(super) enum Enclosing<'py> {
    /// None that can be found binds it.
    Unbound,
    /// A member of the function's class.
    Member(Object<'py>),
    /// A variable whose value is gone.
    Lost,
}

/// Follows the qualified name of `code` from the globals.
pub(super) fn enclosing<'py>(
    code: &Object<'py>,
    frame: &Frame<'py>,
    name: &Bound<'py, PyString>,
) -> PyResult<Enclosing<'py>> {
    let py = code.py();
    let qualified = code.getattr(intern!(py, "co_qualname"))?.to_string();
    let (path, is_in_function) = match (qualified.split_once(".<locals>"), qualified.rsplit_once('.')) {
        (Some((function, _)), _) => (function, true),
        (_, Some((class, _))) => (class, false),
        _ => return Ok(Enclosing::Unbound),
    };
    let mut parts = path.split('.').map(|part| PyString::new(py, part));
    let mut outer = frame.global(&parts.next().expect("split gives a part"), Evaluate::None)?.value.ok();
    for part in parts {
        outer =
            outer.map(|base| attribute(&base, &part, Evaluate::None)).transpose()?.and_then(|it| it.found());
    }
    let Some(outer) = outer else { return Ok(Enclosing::Unbound) };
    if is_in_function {
        let Ok(callee) = caught(py, Callee::of(&outer, true))? else { return Ok(Enclosing::Unbound) };
        let is_lost = is_bound_around(callee.function.getattr(intern!(py, "__code__"))?, code, name)?;
        return Ok(if is_lost { Enclosing::Lost } else { Enclosing::Unbound });
    }
    let members = attribute(&outer, intern!(py, "__dict__"), Evaluate::None)?.found();
    let Some(members) =
        members.filter(|it| outer.is_instance_of::<PyType>() && it.is_exact_instance_of::<PyMappingProxy>())
    else {
        return Ok(Enclosing::Unbound);
    };
    // In `def date(self, day: date)`, the method is bound only after its header has run.
    let member = members.get_item(name).ok().filter(Bound::is_instance_of::<PyType>);
    Ok(member.map_or(Enclosing::Unbound, Enclosing::Member))
}

/// Whether a function on the way from `outermost` to `inner` has a variable called `name`.
fn is_bound_around<'py>(
    outermost: Object<'py>,
    inner: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> PyResult<bool> {
    let py = name.py();
    let (mut pending, mut seen) = (vec![(outermost, false)], HashSet::new());
    while let Some((code, is_bound)) = pending.pop() {
        let has = |table| code.getattr(table)?.contains(name);
        let is_bound = is_bound || has(intern!(py, "co_varnames"))? || has(intern!(py, "co_cellvars"))?;
        for child in code.getattr(intern!(py, "co_consts"))?.cast_into::<PyTuple>()? {
            if child.is(inner) {
                let is_class =
                    code.getattr(intern!(py, "co_flags"))?.extract::<i32>()? & ffi::CO_OPTIMIZED == 0;
                return Ok(is_bound || is_class && has(intern!(py, "co_names"))?);
            } else if child.is_exact_instance_of::<PyCode>() && seen.insert(child.as_ptr()) {
                pending.push((child, is_bound));
            }
        }
    }
    Ok(false)
}
