//! What the option `ignore` leaves out, and which of its names have matched.

use std::cell::Cell;

use ahash::AHashMap;
use livescope_namespace::cpython::identifier;
use livescope_qual_names::QualName;
use livescope_runtime::Address;
use livescope_runtime::code::Code;
use pyo3::prelude::*;

use crate::cpython::{Object, Options};

pub(crate) struct Ignore<'a, 'py> {
    options: &'a Options,
    has_matched: Vec<Cell<bool>>,
    /// Attributes that `ignore` or a rule names, of objects that are otherwise keyed whole.
    attributes: AHashMap<Address, Vec<Object<'py>>>,
    /// The code to whose parameters `ignored_parameters` refers.
    pub target_code: Option<Object<'py>>,
}

impl<'a, 'py> Ignore<'a, 'py> {
    pub fn new(options: &'a Options) -> Self {
        let has_matched = vec![Cell::new(false); options.ignore.len()];
        Self { options, has_matched, attributes: AHashMap::new(), target_code: None }
    }

    pub fn is_empty(&self) -> bool {
        self.options.ignore.is_empty()
    }

    /// What `find` gives for each name. Those for which it gives something have matched.
    pub fn find<T>(&self, mut find: impl FnMut(&'a QualName) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        for (name, has_matched) in self.options.ignore.iter().zip(&self.has_matched) {
            if let Some(answer) = find(name) {
                has_matched.set(true);
                found.push(answer);
            }
        }
        found
    }

    /// Whether the name, or one that it starts with, is ignored.
    pub fn has(&self, name: &QualName) -> bool {
        !self.find(|ignored| name.starts_with(ignored).then_some(())).is_empty()
    }

    /// Whether the name under which a manifest lists something is ignored.
    pub fn has_listed(&self, listed: &str) -> bool {
        !self.find(|ignored| (ignored.to_string() == listed).then_some(())).is_empty()
    }

    /// Whether the argument or the default of a parameter is left out.
    pub fn has_parameter(&self, name: &str, is_of_target: bool) -> bool {
        // In a class `K`, the parameter `__n` is stored as `_K__n`.
        let unmangled = name.strip_prefix('_').and_then(|rest| Some(&rest[rest.find("__")?..]));
        [name].into_iter().chain(unmangled).any(|name| match &self.options.ignored_parameters {
            Some(parameters) => is_of_target && parameters.iter().any(|parameter| parameter == name),
            None => !self.is_empty() && self.has(&QualName::symbol(name)),
        })
    }

    pub fn is_target(&self, code: &Code<'py>) -> bool {
        self.target_code.as_ref().is_some_and(|target| target.is(code.object()))
    }

    /// Leaves out the attributes that `ignore` names of a value that is keyed whole under `name`.
    pub fn attributes_under(&mut self, name: &QualName, value: &Object<'py>) {
        for attribute in self.find(|it| it.last_attribute().filter(|_| it.parent().as_ref() == Some(name))) {
            self.attribute(value, attribute);
        }
    }

    /// Leaves out one attribute of an object.
    pub fn attribute(&mut self, object: &Object<'py>, name: &str) {
        let name = identifier(object.py(), name).into_any();
        let names = self.attributes.entry(Address::of(object)).or_default();
        if !names.iter().any(|known| known.is(&name)) {
            names.push(name);
        }
    }

    pub fn attributes_of(&self, object: &Object<'py>) -> &[Object<'py>] {
        self.attributes.get(&Address::of(object)).map_or(&[], Vec::as_slice)
    }

    pub fn unmatched(&self) -> Vec<QualName> {
        let names = self.options.ignore.iter().zip(&self.has_matched);
        names.filter(|(_, has_matched)| !has_matched.get()).map(|(name, _)| name.clone()).collect()
    }
}
