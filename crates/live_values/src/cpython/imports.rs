//! What an `import` statement in a function would bind.

use livescope_activity::Import;
use livescope_namespace::Evaluate;
use livescope_namespace::cpython::attribute;
use livescope_runtime::module::loaded;
use livescope_runtime::{intern, unless_raised};
use livescope_syntax::Symbols;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::{Found, Reason};

type Object<'py> = Bound<'py, PyAny>;

/// What `statement` would bind in a function with these globals. Only `Evaluate::All` loads a module.
pub fn import<'py>(
    statement: &Import,
    symbols: &Symbols,
    globals: &Bound<'py, PyDict>,
    evaluate: Evaluate,
) -> PyResult<Found<Object<'py>>> {
    let py = globals.py();
    let member = statement.member.map(|member| &symbols[member]);
    if evaluate == Evaluate::All && unless_raised(py, run_import(statement, member, globals))?.is_none() {
        return Ok(Err(Reason::Raised));
    }
    let Some(name) = absolute_name(statement, globals)? else { return Ok(Err(Reason::RunsCode)) };
    let Some(module) = loaded(py, &name) else { return Ok(Err(Reason::RunsCode)) };
    if let Some(member) = member {
        return import_from(&module, &name, member, evaluate);
    }
    // `import a.b as c` takes `b` from `a`, as `from a import b` does.
    let mut ends = name.match_indices('.').map(|(dot, _)| dot).chain([name.len()]);
    let mut start = ends.next().unwrap_or_default();
    let mut found = loaded(py, &name[..start]).ok_or(Reason::RunsCode);
    for end in ends.filter(|_| !statement.binds_top_package) {
        let Ok(package) = &found else { break };
        found = import_from(package, &name[..start], &name[start + 1..end], evaluate)?;
        start = end;
    }
    Ok(found)
}

/// The full name of the statement's module; `None` if it is relative to no known package.
pub fn absolute_name(statement: &Import, globals: &Bound<'_, PyDict>) -> PyResult<Option<String>> {
    if statement.level == 0 {
        return Ok(Some(statement.module.clone()));
    }
    let text = |key| Ok::<_, PyErr>(globals.get_item(key)?.and_then(|value| value.extract::<String>().ok()));
    let (package, levels_up) = match text("__package__")? {
        Some(package) => (Some(package), statement.level - 1),
        None => (text("__name__")?, statement.level - u32::from(globals.contains("__path__")?)),
    };
    let base = package.as_deref().and_then(|package| {
        (0..levels_up)
            .try_fold(package, |name, _| Some(name.rsplit_once('.')?.0))
            .filter(|base| !base.is_empty())
    });
    Ok(base.map(|base| {
        if statement.module.is_empty() { base.into() } else { format!("{base}.{}", statement.module) }
    }))
}

fn run_import<'py>(
    statement: &Import,
    member: Option<&str>,
    globals: &Bound<'py, PyDict>,
) -> PyResult<Object<'py>> {
    let py = globals.py();
    let arguments = (&statement.module, globals, py.None(), PyTuple::new(py, member)?, statement.level);
    py.import(intern!(py, "builtins"))?.call_method1(intern!(py, "__import__"), arguments)
}

fn import_from<'py>(
    module: &Object<'py>,
    name: &str,
    member: &str,
    evaluate: Evaluate,
) -> PyResult<Found<Object<'py>>> {
    let py = module.py();
    let found = Reason::NoAttribute.if_missing(attribute(module, &PyString::intern(py, member), evaluate)?);
    if !matches!(found, Err(Reason::NoAttribute)) {
        return Ok(found);
    }
    let is_package = attribute(module, intern!(py, "__path__"), Evaluate::None)?.found().is_some();
    let may_load = is_package && evaluate != Evaluate::All;
    Ok(loaded(py, format!("{name}.{member}")).ok_or(if may_load {
        Reason::RunsCode
    } else {
        Reason::NoAttribute
    }))
}
