//! The defaults of a rebuilt function, whose parameters may not be the original's.

use ahash::{AHashMap, AHashSet};
use livescope_anno::NodeId;
use livescope_runtime::code::Code;
use livescope_runtime::{ArgName, function, unless_raised};
use livescope_syntax::Tree;
use livescope_syntax::cpython::Objects;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple};

use super::failure::Failure;

/// `__defaults__` and `__kwdefaults__`.
type Defaults<'py> = (Option<Bound<'py, PyTuple>>, Option<Bound<'py, PyDict>>);

/// A parameter keeps the default that it has in `original`, even if the tree renames it. Any other gets
/// the default that is written in the tree, which must be a literal.
pub(super) fn for_code<'py>(
    code: &Code<'py>,
    original: &Bound<'py, PyFunction>,
    tree: &Tree,
    objects: &Objects<'py>,
) -> PyResult<Result<Defaults<'py>, Failure>> {
    let (py, old_code) = (original.py(), function::code(original)?);
    let (old, new) = (old_code.parameters(), code.parameters());
    let (old_positional, old_by_keyword) =
        (function::defaults(original), function::keyword_defaults(original));
    let mut values = AHashMap::new();
    let reversed_defaults = old_positional.iter().flat_map(|all| all.iter().rev());
    values.extend(old.positional.iter().rev().map(ToString::to_string).zip(reversed_defaults));
    for name in old.keyword_only {
        let value = old_by_keyword.as_ref().map(|all| all.get_item(&name.0)).transpose()?.flatten();
        values.extend(value.map(|value| (name.to_string(), value)));
    }
    let [old_names, new_names] =
        [old.all, new.all].map(|all| all.iter().map(ToString::to_string).collect::<AHashSet<_>>());
    for (old, new) in [(old.positional, new.positional), (old.keyword_only, new.keyword_only)] {
        let pairs = old.iter().zip(new).filter(|_| old.len() == new.len());
        for (old, new) in pairs.map(|(old, new)| (old.to_string(), new.to_string())) {
            if !new_names.contains(&old) && !old_names.contains(&new) {
                values.extend(values.get(&old).cloned().map(|value| (new, value)));
            }
        }
    }

    let arguments = tree.children_in(tree.root(), "args").next().unwrap_or(tree.root());
    let mut nodes =
        ["posonlyargs", "args", "kwonlyargs"].into_iter().flat_map(|it| tree.children_in(arguments, it));
    let default_of = |name: &ArgName<'py>, node: NodeId, written: Option<Bound<'py, PyAny>>| {
        let name = name.to_string();
        let (None, Some(written)) = (values.get(&name), written.filter(|it| !it.is_none())) else {
            return PyResult::Ok(Ok(values.get(&name).cloned()));
        };
        let literal = unless_raised(py, py.import("ast")?.call_method1("literal_eval", (written,)))?;
        let message = || format!("defaults are not run, so the new default of '{name}' must be a literal");
        Ok(literal.map(Some).ok_or_else(|| Failure { node, message: message() }))
    };
    // The tree's defaults belong to the last parameters.
    let written = |field, count: usize| {
        let all: Vec<Bound<'py, PyAny>> =
            objects[arguments].getattr_opt(field)?.map_or(Ok(Vec::new()), |it| it.extract())?;
        PyResult::Ok(
            std::iter::repeat_n(None, count.saturating_sub(all.len())).chain(all.into_iter().map(Some)),
        )
    };

    let (mut positional, by_keyword) = (Vec::new(), PyDict::new(py));
    let all_written =
        written("defaults", new.positional.len())?.chain(written("kw_defaults", new.keyword_only.len())?);
    for (index, ((name, node), written)) in new.all.iter().zip(&mut nodes).zip(all_written).enumerate() {
        match (default_of(name, node, written)?, index < new.positional.len()) {
            (Err(failure), _) => return Ok(Err(failure)),
            (Ok(Some(value)), true) => positional.push(value),
            (Ok(Some(value)), false) => by_keyword.set_item(&name.0, value)?,
            (Ok(None), true) if !positional.is_empty() => {
                let message = format!("parameter '{name}' has no default, but follows one that has");
                return Ok(Err(Failure { node, message }));
            }
            (Ok(None), _) => {}
        }
    }
    let positional = (!positional.is_empty()).then(|| PyTuple::new(py, positional)).transpose()?;
    Ok(Ok((positional, Some(by_keyword).filter(|it| !it.is_empty()))))
}
