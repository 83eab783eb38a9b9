//! Facts that a value leaves out of the key, unless some code may read them.
//!
//! ```python
//! def separator(module): return module.sep
//! def f(): return separator(os)
//! ```
//!
//! `os` is keyed by name and version, which says nothing of `os.sep`, and `module` has no value that the
//! resolver could know. So the walk gathers the *stray names*: attributes that are read from unknown values,
//! as `sep` is. When nothing else is left to visit, each stray name is looked up on each value that left
//! something out, and what is found becomes a dependency of that value.

use std::collections::BTreeSet;

use livescope_digest::NodeId;
use livescope_guard::Probe;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::{identifier, stored_text, text};
use livescope_rules::{CLASS_DETAILS, FUNCTION_DETAILS, HiddenAttribute, generated};
use livescope_runtime::descriptor::is_descriptor;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, dict, function};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyList, PySet, PyString, PyTuple, PyType};

use super::{exposure, patches, reopen};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::names::{counted_attributes, lazy};
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{Sink, Task};
use crate::cpython::{Object, scalar};

/// What a value leaves out.
pub(crate) enum Omitted {
    /// A function, class or wrapper of the user's: its docstring, its qualified name, where it was written and
    /// the counters that a function keeps on itself.
    Titles,
    /// A module of the user's: its titles, and the data of the libraries that it imports.
    UserModule,
    /// A library's module: its data, and the user's replacements for its functions.
    LibraryModule,
    /// A library's class: its data.
    LibraryClass,
    /// An instance of the user's subclass of a logger or the like: what is in its dictionary.
    OwnAttributes,
    /// An instance of the user's class: these attributes, which its own pickling or a rule for its base drops.
    Dropped(Box<[String]>),
    /// An instance that is known by its buffer or its pickle: these attributes.
    Hidden(&'static [HiddenAttribute]),
}

const MODULE_TITLES: [&str; 4] = ["__file__", "__name__", "__package__", "__path__"];

/// Sorted, so that the key does not depend on the order of the walk.
pub(super) type Names = BTreeSet<Box<str>>;

#[derive(Default)]
pub(crate) struct Omissions<'py> {
    values: Vec<(NodeId, Omitted)>,
    /// How many of the values have been asked for the old names.
    asked: usize,
    old_names: Names,
    new_names: Names,
    /// The stray names whose values are handed on, as the `run` of `schedule(self.run)` is.
    handed_on: Names,
    /// The user's functions, classes and modules that are not known to be exposed.
    unexposed: Vec<NodeId>,
    /// Containers that code only adds to, each with the node of that code and its name there.
    logs: Vec<(NodeId, String, DependencyKind, Object<'py>)>,
}

impl<'py> Omissions<'py> {
    pub fn note(&mut self, node: NodeId, omitted: Omitted) {
        if matches!(omitted, Omitted::Titles | Omitted::UserModule) {
            self.unexposed.push(node);
        }
        self.values.push((node, omitted));
    }

    /// Notes that code reads this attribute from something unknown.
    pub fn note_stray_name(&mut self, name: &str, is_handed_on: bool) {
        if !self.old_names.contains(name) && !self.new_names.contains(name) {
            self.new_names.insert(name.into());
        }
        if is_handed_on && !self.handed_on.contains(name) {
            self.handed_on.insert(name.into());
        }
    }

    /// Notes that code only adds to this container. Its contents are left out unless other code reads them.
    pub fn note_log(&mut self, owner: NodeId, name: String, kind: DependencyKind, container: Object<'py>) {
        self.logs.push((owner, name, kind, container));
    }

    pub fn stray_names(&self) -> impl Iterator<Item = &str> {
        self.old_names.union(&self.new_names).map(|name| &**name)
    }
}

/// Keys each omitted fact that has come within reach of some code since the last call.
pub(super) fn add_what_is_read<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>) -> PyResult<()> {
    let mut omissions = std::mem::take(&mut sink.deferred.omissions);
    let new_names = std::mem::take(&mut omissions.new_names);
    omissions.old_names.extend(new_names.iter().cloned());
    add_logs_that_are_read(reader, sink, &mut omissions)?;
    add_titles_that_are_read(reader, sink, &mut omissions)?;
    let first = if new_names.is_empty() { omissions.asked } else { 0 };
    for (index, (node, omitted)) in omissions.values.iter().enumerate().skip(first) {
        reader.py.check_signals()?;
        let names = if index < omissions.asked { &new_names } else { &omissions.old_names };
        if let Some(value) = sink.tasks.value(*node).filter(|_| !names.is_empty()).cloned() {
            reopen(reader, sink, *node);
            add_attributes(reader, sink, &value, omitted, names)?;
        }
    }
    omissions.asked = omissions.values.len();
    sink.deferred.omissions = omissions;
    Ok(())
}

fn add_logs_that_are_read<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    omissions: &mut Omissions<'py>,
) -> PyResult<()> {
    if omissions.logs.is_empty() {
        return Ok(());
    }
    let holders = sink.deferred.accesses.holders_read_from();
    let is_read = |log: &Object<'py>| {
        holders.contains(&livescope_runtime::Address::of(log)) || sink.tasks.node_of_value(log).is_some()
    };
    for (owner, name, kind, log) in
        omissions.logs.extract_if(.., |(.., log)| is_read(log)).collect::<Vec<_>>()
    {
        reopen(reader, sink, owner);
        sink.depend(name, kind, Task::Value(log))?;
    }
    Ok(())
}

/// The docstring and the qualified name are keyed if the definition is exposed, or if code reads them by name.
fn add_titles_that_are_read<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    omissions: &mut Omissions<'py>,
) -> PyResult<()> {
    if omissions.unexposed.is_empty() {
        return Ok(());
    }
    exposure::spread(sink, &omissions.old_names, &omissions.handed_on);
    let is_read_by_name = omissions.old_names.contains("__doc__");
    for node in std::mem::take(&mut omissions.unexposed) {
        let Some(definition) = sink.tasks.value(node).cloned() else { continue };
        let name = || stored_text(&definition, "__name__").unwrap_or_default();
        let is_handed_on = !omissions.handed_on.is_empty() && omissions.handed_on.contains(&*name());
        if !(is_read_by_name || is_handed_on || sink.deferred.exposure.has(node)) {
            omissions.unexposed.push(node);
            continue;
        }
        reopen(reader, sink, node);
        let is_written = |it: &Object<'py>| {
            !it.is_none() && !text(it).is_some_and(|it| generated::is_signature(&it, &name()))
        };
        let docstring = title(reader, &definition, "__doc__").filter(is_written);
        let docstring = docstring.or_else(|| inherited_docstring(reader, &definition));
        depend(reader, sink, &definition, "__doc__", docstring)?;
        add_counters(reader, sink, &definition, |_| true)?;
        if definition.is_instance_of::<PyModule>() {
            continue;
        }
        // That of a method only repeats its class's.
        let is_method = |name: String| name.rsplit('.').nth(1).is_some_and(|outer| outer != "<locals>");
        if definition.is_instance_of::<PyType>()
            || !title(reader, &definition, "__qualname__").as_ref().and_then(text).is_some_and(is_method)
        {
            add_qualified_name(reader, sink, &definition)?;
        }
    }
    Ok(())
}

/// What `inspect.getdoc` gives for a method with no docstring. It finds the class by the method's qualified name.
fn inherited_docstring<'py>(reader: &mut Reader<'_, 'py>, method: &Object<'py>) -> Option<Object<'py>> {
    let globals = function::globals(method.cast().ok()?).cast_into::<PyDict>().ok()?;
    let qualified = stored_text(method, "__qualname__").filter(|name| !name.contains('<'))?;
    let (path, name) = qualified.rsplit_once('.')?;
    let mut path = path.split('.');
    let outermost = reader.global(&globals, &identifier(method.py(), path.next()?))?;
    let class = path.try_fold(outermost, |outer, name| reader.member(outer.cast::<PyType>().ok()?, name))?;
    let bases = class::mro(class.cast().ok()?);
    reader.field(&class, "__mro__");
    bases.iter().skip(1).find_map(|base| {
        // A library's version stands for its docstrings.
        if reader.libraries.of_class(base.cast().ok()?).is_some() {
            return None;
        }
        let member = reader.member(&base, name)?;
        reader.field(&member, "__doc__").filter(|it| !it.is_none())
    })
}

fn add_qualified_name<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    definition: &Object<'py>,
) -> PyResult<()> {
    // The plain name is keyed already.
    let name = title(reader, definition, "__qualname__")
        .filter(|it| text(it) != stored_text(definition, "__name__"));
    depend(reader, sink, definition, "__qualname__", name)
}

fn title<'py>(reader: &mut Reader<'_, 'py>, definition: &Object<'py>, name: &str) -> Option<Object<'py>> {
    if definition.is_instance_of::<PyType>() && name != "__qualname__" {
        reader.member(definition, name)
    } else {
        reader.field(definition, name)
    }
}

fn add_attributes<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
    omitted: &Omitted,
    names: &Names,
) -> PyResult<()> {
    let ordinary_names = || names.iter().map(|name| &**name).filter(|name| !name.starts_with("__"));
    match omitted {
        Omitted::Titles => {
            let is_class = value.is_instance_of::<PyType>();
            let is_read = |title: &str| {
                names.contains(title) || is_class && names.contains(&*format!("__class__.{title}"))
            };
            for name in ["__doc__", "__module__"] {
                // A plain read of `__doc__` has been dealt with as if it exposed the definition.
                if is_read(name) && !(name == "__doc__" && names.contains(name)) {
                    let found = title(reader, value, name);
                    depend(reader, sink, value, name, found)?;
                }
            }
            if is_read("__qualname__") {
                add_qualified_name(reader, sink, value)?;
            }
            if is_class && names.contains("__dict__") {
                add_member_order(reader, sink, value, Bookkeeping::Class)?;
            }
            add_counters(reader, sink, value, |name| names.contains(name) || names.contains("__dict__"))?;
            add_hidden(reader, sink, value, if is_class { CLASS_DETAILS } else { FUNCTION_DETAILS }, names)?;
        }
        Omitted::UserModule | Omitted::LibraryModule => {
            let Some(globals) = instance_dict(value) else { return Ok(()) };
            let is_users = matches!(omitted, Omitted::UserModule);
            for name in MODULE_TITLES.into_iter().filter(|title| is_users && names.contains(*title)) {
                let identifier = reader.identifier(name);
                let found = reader.global(&globals, &identifier);
                depend(reader, sink, value, name, found)?;
            }
            if is_users && names.contains("__dict__") {
                add_member_order(reader, sink, value, Bookkeeping::Module)?;
            }
            if ordinary_names().next().is_some() {
                lazy::load_module(reader, sink, value)?;
            }
            for name in ordinary_names() {
                let identifier = reader.identifier(name);
                let found = match is_users {
                    true => globals.get_item(identifier)?.filter(|it| reader.library_module(it).is_some()),
                    false => reader.global(&globals, &identifier),
                };
                let found =
                    found.filter(|found| !found.is_callable() || patches::is_replacement(reader, found));
                depend(reader, sink, value, name, found)?;
            }
        }
        Omitted::LibraryClass => {
            let class = value.cast::<PyType>()?;
            for name in possible_members(class, names) {
                let (member, name) = (class::member(class, &name), name.to_str()?);
                if !name.starts_with("__")
                    && member.is_some_and(|it| !is_descriptor(&it) && is_plain_data(&it))
                {
                    let found = reader.member(value, name);
                    depend(reader, sink, value, name, found)?;
                }
            }
        }
        Omitted::OwnAttributes => {
            for name in ordinary_names() {
                let identifier = reader.identifier(name);
                let found = reader.one(value, Probe::Own(&identifier));
                depend(reader, sink, value, name, found)?;
            }
        }
        Omitted::Dropped(dropped) => {
            for name in dropped.iter().filter(|name| names.contains(name.as_str())) {
                let found = reader.field(value, name);
                depend(reader, sink, value, name, found)?;
            }
        }
        Omitted::Hidden(hidden) => add_hidden(reader, sink, value, hidden, names)?,
    }
    Ok(())
}

fn add_counters<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    function: &Object<'py>,
    is_read: impl Fn(&str) -> bool,
) -> PyResult<()> {
    for name in counted_attributes(function)?.iter().filter(|name| is_read(name)) {
        let found = reader.field(function, name);
        depend(reader, sink, function, name, found)?;
    }
    Ok(())
}

fn add_member_order<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    owner: &Object<'py>,
    bookkeeping: Bookkeeping,
) -> PyResult<()> {
    let entries = reader.own_attributes(owner, bookkeeping);
    let order = entries.iter().step_by(2).filter_map(text).filter(|it| !it.starts_with("__"));
    let order = PyString::new(reader.py, &order.collect::<Vec<_>>().join(" "));
    depend(reader, sink, owner, "__dict__", Some(order.into_any()))
}

/// With more stray names than this, it is quicker to go through a class's members than to look each name up.
const MAX_LOOKED_UP_NAMES: usize = 48;

/// Those of the names that may be members of the class, in their order.
pub(super) fn possible_members<'py>(class: &Bound<'py, PyType>, names: &Names) -> Vec<Bound<'py, PyString>> {
    let intern = |name: &str| PyString::intern(class.py(), name);
    if names.len() <= MAX_LOOKED_UP_NAMES {
        return names.iter().map(|name| intern(name)).collect();
    }
    let mut found = BTreeSet::new();
    for members in class::mro(class).iter().filter_map(|base| class::own_members(base.cast().ok()?)) {
        found.extend(dict::entries(&members).filter_map(|(name, _)| names.get(name.extract::<&str>().ok()?)));
    }
    found.into_iter().map(|name| intern(name)).collect()
}

fn add_hidden<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
    hidden: &[HiddenAttribute],
    names: &Names,
) -> PyResult<()> {
    for &(name, path) in hidden.iter().filter(|(name, _)| names.contains(*name)) {
        let found = recheck::computed(reader, value, Source::Path(path.into()))?;
        let is_absent = found.is(reader.py.Ellipsis());
        depend(reader, sink, value, name, Some(found).filter(|_| !is_absent))?;
    }
    Ok(())
}

fn depend<'py>(
    reader: &Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    owner: &Object<'py>,
    name: &str,
    found: Option<Object<'py>>,
) -> PyResult<()> {
    let Some(found) = found else { return Ok(()) };
    let owner = stored_text(owner, "__name__").unwrap_or_else(|| class::qualname(&owner.get_type()));
    if !reader.ignore.has_listed(&format!("{owner}.{name}")) {
        sink.depend_on_member(Some(&owner), name.to_owned(), Task::Value(found))?;
    }
    Ok(())
}

/// A setting, as opposed to a piece of the library's machinery.
fn is_plain_data(value: &Object<'_>) -> bool {
    scalar::is_scalar(value)
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyDict>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
}
