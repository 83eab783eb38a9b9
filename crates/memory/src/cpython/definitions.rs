//! The user's classes and functions in a key, by the names under which pickles and workers find them.
//!
//! A key leaves out the names of modules, so equal classes of two modules give one key. A pickle names the module.

use std::collections::{BTreeMap, BTreeSet};

use livescope_observe::cpython::is_users_module;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Lock, dict, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyFunction, PyList, PyType};

use super::binding::is_scalar;
use super::keys::Held;
use super::{Object, pickling};
use crate::entry::Definition;

fn is_definition(object: &Object<'_>) -> bool {
    object.is_instance_of::<PyType>() || object.is_instance_of::<PyFunction>()
}

/// The module and the qualified name of a class or function.
fn name_of(object: &Object<'_>) -> Option<(String, String)> {
    let text = |name| object.getattr(name).ok()?.extract().ok();
    is_definition(object).then(|| text("__module__").zip(text("__qualname__")))?
}

/// What that name is bound to, if its module is loaded.
fn resolve<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Option<Object<'py>>> {
    let Some(module) = module::loaded(py, module) else { return Ok(None) };
    unless_raised(py, name.split('.').try_fold(module, |owner, part| owner.getattr(part)))
}

fn namesakes<'a, 'py>(objects: &'a [Object<'py>], name: &'a str) -> impl Iterator<Item = &'a Object<'py>> {
    objects.iter().filter(move |object| name_of(object).is_some_and(|(_, own)| own == name))
}

/// The definitions of the key that a pickle of the result would name.
pub(super) fn in_result(result: &Object<'_>, snapshot: &Held) -> PyResult<Vec<Definition>> {
    let py = result.py();
    if is_scalar(result) {
        return Ok(Vec::new());
    }
    let named = PyList::empty(py);
    let shared = named.clone().unbind();
    let pickler = pickling::subclass(py, "Pickler", "reducer_override", move |object| {
        if is_definition(&object) {
            shared.bind(object.py()).append(&object)?;
        }
        Ok(object.py().NotImplemented())
    })?;
    // The bytes are thrown away, and arrays are not even copied.
    let discard = py.import("collections")?.call_method1("deque", ((), 0))?.getattr("append")?;
    let file = py.import("types")?.call_method(
        "SimpleNamespace",
        (),
        Some(&[("write", &discard)].into_py_dict(py)?),
    )?;
    let options = [("buffer_callback", &discard)].into_py_dict(py)?;
    pickler.call((file, pickling::PROTOCOL), Some(&options))?.call_method1("dump", (result,))?;

    let (objects, mut definitions) = (snapshot.objects(py), Vec::new());
    for object in named {
        if let Some((module, name)) = name_of(&object)
            && module::loaded(py, &module).is_some_and(|it| is_users_module(&it))
            && let Some(position) = { namesakes(&objects, &name).position(|it| it.is(&object)) }
        {
            definitions.push(Definition { module, name, position });
        }
    }
    Ok(definitions)
}

/// Whether loading would give the very definitions that are in this key.
pub(super) fn are_current(py: Python<'_>, definitions: &[Definition], snapshot: &Held) -> PyResult<bool> {
    let objects = snapshot.objects(py);
    for Definition { module, name, position } in definitions {
        let loaded = resolve(py, module, name)?;
        if !namesakes(&objects, name).nth(*position).is_some_and(|own| loaded.is_some_and(|it| it.is(own))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The snapshots of the calls that are running.
static IN_USE: Lock<Vec<Py<Held>>> = Lock::new(Vec::new());

/// Keeps a snapshot in [`names_in_use`] while it lives.
pub(super) struct InUse(Py<Held>);

impl InUse {
    pub fn new(py: Python<'_>, snapshot: Py<Held>) -> Self {
        IN_USE.with(py, |all| all.push(snapshot.clone_ref(py)));
        Self(snapshot)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            drop(
                IN_USE
                    .with(py, |all| all.iter().position(|it| it.is(&self.0)).map(|index| all.remove(index))),
            );
        });
    }
}

/// For each of the user's modules that a worker would import for itself, the names in it that running calls use.
pub fn names_in_use(py: Python<'_>) -> PyResult<BTreeMap<String, BTreeSet<String>>> {
    let mut modules = BTreeMap::new();
    for (name, module) in dict::entries(&module::all(py).copy()?) {
        if is_users_module(&module) && !name.eq("__main__")? && !name.eq("__mp_main__")? {
            modules.extend(instance_dict(&module).map(|globals| (name.to_string(), globals)));
        }
    }
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    for held in IN_USE.with(py, |all| all.iter().map(|it| it.clone_ref(py)).collect::<Vec<_>>()) {
        for object in held.get().objects(py) {
            if let Some((module, name)) = name_of(&object).filter(|(module, _)| modules.contains_key(module))
                && resolve(py, &module, &name)?.is_some_and(|it| it.is(&object))
            {
                used.entry(module).or_default().insert(name);
            }
        }
        // A function that is sent by value reads `helpers.RATE` from the worker's own `helpers`.
        let snapshot = &held.get().inner;
        for (index, dependency) in snapshot.manifest().dependencies.iter().enumerate() {
            let Some((_, path)) = dependency.name.split_once('.') else { continue };
            for (name, globals) in
                path.split(['.', '[']).flat_map(|name| modules.iter().map(move |it| (name, it)))
            {
                let Some(value) = globals.1.get_item(name)? else { continue };
                if !dependency.name.ends_with(name) && !value.is_instance_of::<PyModule>()
                    || snapshot.value(index).is_some_and(|it| it.is(&value))
                {
                    used.entry(globals.0.clone()).or_default().insert(name.into());
                }
            }
        }
    }
    Ok(used)
}
