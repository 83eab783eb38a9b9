//! The user's changes to a library's class.
//!
//! ```python
//! pandas.DataFrame.total = lambda self: self.sum().sum()
//! def f(): return FRAME.total()
//! def g(path): return pandas.read_csv(path).total()
//! ```
//!
//! A *patch* is a member of a library's class that is, or holds, the user's code: a replaced method or an
//! accessor. The class is keyed by name and version, so its patches have to be keyed on their own. All the
//! patches of a class that the walk reaches are, as for `f`. In `g` no frame is in sight. So each
//! [stray name](super::omitted), as `total` is, is also looked up on the classes that the libraries in use offer.
//!
//! An *alias* is a library's function under a name that is not its own, as after `Series.total = Series.sum`. Nothing
//! says who has made it, so all aliases are keyed by name.

use ahash::AHashSet;
use livescope_guard::Probe;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::{stored, stored_text, text};
use livescope_rules::{self as rules, InstanceKind, extensions};
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, descriptor, function};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple, PyType};

use super::omitted::{Names, possible_members};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::reader::{Reader, module_name_in};
use crate::cpython::sink::{Sink, Task};
use crate::cpython::{Object, scalar};

/// A member that wraps more objects than this is taken for a patch, which is always safe.
const MAX_WRAPPED_OBJECTS: usize = 1000;

/// Keys the patches and aliases of a library's class and of its bases.
pub(crate) fn of_class<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<()> {
    if reader.layout(class).is_output() {
        return Ok(());
    }
    for base in class::mro(class).iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
        let Some(members) = class::own_members(&base).filter(|_| !class::is_immutable(&base)) else {
            continue;
        };
        // A library may keep a counter on its class, so the guard leaves data alone.
        let (mut data, mut patches, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
        for (name, member) in members.copy()? {
            if !Bookkeeping::Class.has(&name) && holds_user_code(reader, &member) {
                patches.extend(text(&name).map(|name| (name, member)));
            } else if let Some(original) = original_name(&name, &member) {
                aliases.extend(text(&name).map(|name| (name, original)));
            } else if !member.is_callable() && !descriptor::is_descriptor(&member) {
                data.push(name);
            }
        }
        reader.attributes(&base, Bookkeeping::Class.names(), &data);
        aliases.sort_unstable();
        for (name, original) in aliases {
            sink.text(&name);
            sink.text(&original);
        }
        patches.sort_by(|(first, _), (second, _)| first.cmp(second));
        for (name, patch) in patches {
            depend(reader, sink, &base, &name, Task::Value(patch))?;
        }
    }
    Ok(())
}

/// The qualified name of a function that is a member under another name than its own.
fn original_name(name: &Object<'_>, member: &Object<'_>) -> Option<String> {
    let own_name =
        member.cast::<PyFunction>().ok()?.getattr(livescope_runtime::intern!(name.py(), "__name__")).ok()?;
    if own_name.is(name) || text(&own_name) == text(name) {
        None
    } else {
        stored_text(member, "__qualname__")
    }
}

/// Keys the patches and aliases that stray names may lead to, as dependencies of the current node.
pub(super) fn add_those_read_by_name<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
) -> PyResult<()> {
    let names: Names = sink.deferred.omissions.stray_names().map(Into::into).collect();
    if names.is_empty() {
        return Ok(());
    }
    for (class, is_extensible) in offered_classes(reader, sink) {
        reader.py.check_signals()?;
        // Libraries have aliases of their own. They must not make the key depend on whether the library is loaded.
        let module = class::module_name(&class);
        let has_keyed_aliases =
            sink.deferred.libraries.modules.get(module.split('.').next().unwrap_or_default()) == Some(&true);
        // The guard also has to know that a class which invites additions lacks a name.
        let interned = || names.iter().map(|name| PyString::intern(reader.py, name)).collect();
        for name in &if is_extensible { interned() } else { possible_members(&class, &names) } {
            let is_code = |member: Object<'py>| descriptor::is_descriptor(&member) || member.is_callable();
            if !is_extensible && !class::member(&class, name).is_some_and(is_code) {
                continue;
            }
            let Some(member) = reader.one(&class, Probe::Member(name)) else { continue };
            let task = match original_name(name, &member) {
                _ if holds_user_code(reader, &member) => Task::Value(member),
                Some(original) if has_keyed_aliases => Task::Note(original.into()),
                _ => continue,
            };
            if sink.deferred.libraries.keyed_patches.insert((Address::of(&class), Address::of(name))) {
                depend(reader, sink, &class, name.to_str()?, task)?;
            }
        }
    }
    Ok(())
}

/// The classes that can be patched, by name, each with whether users are invited to add to it.
fn offered_classes<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &Sink<'_, 'py>,
) -> Vec<(Bound<'py, PyType>, bool)> {
    let mut classes = Vec::new();
    for (module, names) in extensions::EXTENSIBLE_CLASSES {
        let Some(globals) = reader.libraries.namespace_of(module) else { continue };
        classes.extend(
            names.iter().filter_map(|name| Some((globals.get_item(name).ok()??.cast_into().ok()?, true))),
        );
    }
    for globals in
        sink.deferred.libraries.modules.keys().filter_map(|module| reader.libraries.namespace_of(module))
    {
        classes.extend(globals.values().iter().filter_map(|class| Some((class.cast_into().ok()?, false))));
    }
    let mut met = AHashSet::new();
    classes.retain(|(class, _)| !class::is_immutable(class) && met.insert(Address::of(class)));
    let mut named: Vec<_> =
        classes.into_iter().map(|it| (class::module_name(&it.0), class::qualname(&it.0), it)).collect();
    named.retain(|(module, name, _)| {
        !rules::is_output(module, name) && reader.libraries.of_name(module).is_some()
    });
    named.sort_by(|first, second| (&first.0, &first.1).cmp(&(&second.0, &second.1)));
    named.into_iter().map(|(_, _, class)| class).collect()
}

fn depend<'py>(
    reader: &Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
    name: &str,
    patch: Task<'py>,
) -> PyResult<()> {
    let listed = format!("{}.{name}", class::name(class));
    if !reader.ignore.has_listed(&listed) {
        sink.depend(listed, DependencyKind::Member, patch)?;
    }
    Ok(())
}

/// Whether it is the user's function, class or instance, or a library's wrapper or descriptor around one.
pub(crate) fn holds_user_code<'py>(reader: &mut Reader<'_, 'py>, value: &Object<'py>) -> bool {
    let (mut next, mut waiting, mut met) = (Some(value.clone()), Vec::new(), Vec::<Object<'py>>::new());
    while let Some(value) = next.take().or_else(|| waiting.pop()) {
        if scalar::is_scalar(&value) || met.iter().any(|it| it.is(&value)) {
            continue;
        }
        if met.len() == MAX_WRAPPED_OBJECTS || is_users_or_wraps(reader, &value, &mut waiting) {
            return true;
        }
        if !waiting.is_empty() {
            met.push(value);
        }
    }
    false
}

/// True if the value itself is the user's. Otherwise it adds the callables that the value wraps to `wrapped`.
fn is_users_or_wraps<'py>(
    reader: &mut Reader<'_, 'py>,
    value: &Object<'py>,
    wrapped: &mut Vec<Object<'py>>,
) -> bool {
    if let Ok(function) = value.cast::<PyFunction>() {
        if reader.libraries.of_function(function).is_none() {
            return !is_generated(reader, function);
        }
        let cells = 0..function::closure(function).map_or(0, |cells| cells.len());
        wrapped.extend(
            cells
                .filter_map(|index| function::cell_contents(function, index))
                .filter(|it| it.is_callable() && !it.is_instance_of::<PyType>()),
        );
        return false;
    }
    if let Ok(class) = value.cast::<PyType>() {
        return class::is_written_in_python(class)
            && reader.libraries.of_name(&class::module_name(class)).is_none();
    }
    let layout = reader.layout(&class::of(value));
    if !layout.is_library && class::is_written_in_python(&layout.class) {
        let module = class::module_name(&layout.class);
        if extensions::makes_mocks(&module) || reader.libraries.of_name(&module).is_none() {
            return true;
        }
    }
    let mut held = Vec::new();
    if let InstanceKind::Fields(names) | InstanceKind::Wrapper(names) = layout.kind {
        held.extend(names.iter().filter(|name| **name != "__self__").filter_map(|name| stored(value, name)));
    } else if value.is_callable() || descriptor::is_descriptor(value) {
        held.extend(instance_dict(value).iter().flat_map(PyDictMethods::values));
    }
    // A partial keeps its arguments in a tuple and a dict.
    if class::module_name(&layout.class) == "functools" {
        let arguments = stored(value, "args").and_then(|it| it.cast_into::<PyTuple>().ok());
        let keywords = stored(value, "keywords").and_then(|it| it.cast_into::<PyDict>().ok());
        held.extend(arguments.into_iter().flatten().chain(keywords.iter().flat_map(PyDictMethods::values)));
    }
    wrapped.extend(held.into_iter().filter(|it| it.is_callable() || descriptor::is_descriptor(it)));
    false
}

/// Whether a library made the function from text, as `namedtuple` and attrs make their methods.
fn is_generated<'py>(reader: &mut Reader<'_, 'py>, function: &Bound<'py, PyFunction>) -> bool {
    let globals = function::globals(function);
    let home =
        globals.cast().ok().and_then(|globals| reader.libraries.namespace_of(&module_name_in(globals)));
    let file = function::code(function).and_then(|code| code.file_name()).ok().and_then(|file| text(&file));
    !home.is_some_and(|home| home.is(&globals))
        && file.is_some_and(|file| file.starts_with('<'))
        && (stored_text(function, "__name__").is_some_and(|name| name.starts_with("__"))
            || stored_text(function, "__module__")
                .is_some_and(|module| reader.libraries.of_name(&module).is_some()))
}

/// Whether what a library's module offers to be called is the user's, or may hold the user's.
pub(crate) fn is_replacement<'py>(reader: &mut Reader<'_, 'py>, value: &Object<'py>) -> bool {
    if let Ok(class) = value.cast() {
        return reader.libraries.of_class(class).is_none();
    }
    // A mock has a class of its own.
    class::is_written_in_python(&value.get_type()) && reader.libraries.of_class(&value.get_type()).is_none()
        || reader.libraries.wraps_user_code(value)
        || holds_user_code(reader, value)
}
