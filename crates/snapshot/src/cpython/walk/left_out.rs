//! Attributes that a whole value leaves out of the key, unless some code may read them.
//!
//! ```python
//! def separator(module): return module.sep
//! def f(): return separator(os)
//! ```
//!
//! `os` counts by name and version, which says nothing of `os.sep`, and `module` has no value that the
//! resolver could know. So the walk gathers the *stray names*: attributes that are read from unknown values,
//! as `sep` is. When nothing else is left to visit, each stray name is looked up on each value that left
//! something out, and what is found becomes a dependency of that value.

use std::collections::BTreeSet;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyList, PySet, PyString, PyTuple, PyType};

use super::values::scalar;
use super::{Object, Task, Walk, known};
use crate::DependencyKind;
use crate::cpython::classes::{is_descriptor, qualname, stored_text, text};
use crate::cpython::guard::{Probe, instance_dict};
use crate::cpython::unless_raised;
use crate::graph::NodeId;

/// What a whole value leaves out.
#[derive(Clone)]
pub(crate) enum LeftOut {
    /// A function or class of the user's: [`TITLES`].
    Titles,
    /// A module of the user's: its titles, and the data of the libraries that it imports.
    UserModule,
    /// A library's module: its data, and the user's replacements for its functions.
    LibraryModule,
    /// A library's class: its data.
    LibraryClass,
    /// An instance of the user's subclass of an output: what is in its dictionary.
    OwnAttributes,
    /// An instance of the user's class: these attributes, which its own pickling or a row of its base drops.
    Dropped(Box<[String]>),
    /// An instance that is known by its buffer or its pickle: these attributes.
    Attributes(&'static [known::HiddenAttribute]),
}

/// What says where a definition comes from.
const TITLES: [&str; 3] = ["__doc__", "__module__", "__qualname__"];
const MODULE_TITLES: [&str; 5] = ["__doc__", "__file__", "__name__", "__package__", "__path__"];

/// It starts a stray name that is read as `x.__class__.name`, and so is not asked of functions.
pub(super) const OF_A_CLASS: &str = "__class__.";

#[derive(Default)]
pub(super) struct StrayNames {
    /// Those that the first `done` values have been asked for, and the rest. Sorted, so that the key does
    /// not depend on the order of the walk.
    old: BTreeSet<Box<str>>,
    new: BTreeSet<Box<str>>,
    values: Vec<(NodeId, LeftOut)>,
    done: usize,
}

impl StrayNames {
    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.old.union(&self.new).map(|name| &**name)
    }
}

impl<'py> Walk<'_, 'py> {
    /// Notes that the running code reads this attribute from something unknown.
    pub(super) fn note_stray_name(&mut self, name: &str) {
        if known::reaches_unnamed(name) {
            self.opaque(format!("what {name} reaches"));
        }
        if name == "__dict__" {
            self.note_attribute_order_is_read();
        }
        let StrayNames { old, new, .. } = &mut self.stray_names;
        if self.visit.coverage == self.coverage && !old.contains(name) && !new.contains(name) {
            new.insert(name.into());
        }
    }

    /// Notes that the value which is being visited leaves something out.
    pub(super) fn note_left_out(&mut self, what: LeftOut) {
        if self.visit.coverage == self.coverage {
            self.stray_names.values.push((self.visit.node, what));
        }
    }

    /// Asks each value for the names that it has not been asked for. That may give the walk more to do.
    pub(super) fn count_left_out(&mut self) -> PyResult<()> {
        let StrayNames { mut old, new, values, done } = std::mem::take(&mut self.stray_names);
        old.extend(new.iter().cloned());
        for (index, &(node, ref what)) in
            values.iter().enumerate().skip(if new.is_empty() { done } else { 0 })
        {
            self.py.check_signals()?;
            let names = if index < done { &new } else { &old };
            if let Some(value) = self.tasks.object(node).filter(|_| !names.is_empty()).cloned() {
                self.extend(node);
                self.count_stray_names(&value, what, names)?;
                self.key.close();
            }
        }
        self.stray_names = StrayNames { old, new: BTreeSet::new(), done: values.len(), values };
        Ok(())
    }

    fn count_stray_names(
        &mut self,
        value: &Object<'py>,
        what: &LeftOut,
        names: &BTreeSet<Box<str>>,
    ) -> PyResult<()> {
        let ordinary_names = || names.iter().map(|name| &**name).filter(|name| !name.starts_with("__"));
        match what {
            LeftOut::Titles => {
                let is_class = value.is_instance_of::<PyType>();
                let is_read = |title: &&str| {
                    names.contains(*title) || is_class && names.contains(&*format!("{OF_A_CLASS}{title}"))
                };
                for title in TITLES.into_iter().filter(is_read) {
                    // The name counts already.
                    let repeats_name = |found: &Object<'py>| {
                        title == "__qualname__" && text(found) == stored_text(value, "__name__")
                    };
                    let found = self.title(value, title).filter(|found| !repeats_name(found));
                    self.depend_on_left_out(value, title, found)?;
                }
            }
            LeftOut::UserModule | LeftOut::LibraryModule => {
                let Some(globals) = instance_dict(value) else { return Ok(()) };
                let is_users = matches!(what, LeftOut::UserModule);
                for title in MODULE_TITLES.into_iter().filter(|title| is_users && names.contains(*title)) {
                    let found = self.guard.global(&globals, &self.identifier(title));
                    self.depend_on_left_out(value, title, found)?;
                }
                if ordinary_names().next().is_some() {
                    self.load_lazy_module(value)?;
                }
                for name in ordinary_names() {
                    let identifier = self.identifier(name);
                    let found = match is_users {
                        true => globals.get_item(identifier)?.filter(|it| self.library_module(it).is_some()),
                        false => self.guard.global(&globals, &identifier),
                    };
                    let found = found.filter(|found| !found.is_callable() || self.is_replacement(found));
                    self.depend_on_left_out(value, name, found)?;
                }
            }
            LeftOut::LibraryClass => {
                for name in ordinary_names() {
                    let identifier = self.identifier(name);
                    let member = Probe::Member(identifier.as_borrowed()).read(value);
                    if member.is_some_and(|member| !is_descriptor(&member) && is_plain_data(&member)) {
                        let found = self.guard.one(value, Probe::Member(&identifier));
                        self.depend_on_left_out(value, name, found)?;
                    }
                }
            }
            LeftOut::OwnAttributes => {
                for name in ordinary_names() {
                    let identifier = self.identifier(name);
                    let found = self.guard.one(value, Probe::Own(&identifier));
                    self.depend_on_left_out(value, name, found)?;
                }
            }
            LeftOut::Dropped(dropped) => {
                for name in dropped.iter().filter(|name| names.contains(name.as_str())) {
                    let found = self.field(value, name);
                    self.depend_on_left_out(value, name, found)?;
                }
            }
            LeftOut::Attributes(hidden) => {
                for (name, path) in hidden.iter().filter(|(name, _)| names.contains(*name)) {
                    let found = path.split('.').try_fold(value.clone(), |object, step| {
                        step.strip_suffix("()")
                            .map_or_else(|| object.getattr(step), |it| object.call_method0(it))
                    });
                    self.depend_on_left_out(value, name, unless_raised(self.py, found)?)?;
                }
            }
        }
        Ok(())
    }

    fn title(&mut self, definition: &Object<'py>, title: &str) -> Option<Object<'py>> {
        match definition.cast::<PyType>() {
            Ok(_) if title != "__qualname__" => {
                self.guard.one(definition, Probe::Member(&PyString::intern(self.py, title)))
            }
            _ => self.field(definition, title),
        }
    }

    fn depend_on_left_out(
        &mut self,
        value: &Object<'py>,
        name: &str,
        found: Option<Object<'py>>,
    ) -> PyResult<()> {
        let Some(found) = found else { return Ok(()) };
        let owner = stored_text(value, "__name__").unwrap_or_else(|| qualname(&value.get_type()));
        let listed = format!("{owner}.{name}");
        if self.options.ignore.iter().any(|ignored| ignored.to_string() == listed) {
            return Ok(());
        }
        self.notes.owners.entry(self.visit.node).or_insert(owner);
        let node = self.depend(name.to_owned(), DependencyKind::Member, Task::Value(found))?;
        self.list_as(node, listed);
        Ok(())
    }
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
