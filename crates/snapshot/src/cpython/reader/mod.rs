//! Every look at an object goes through the [`Reader`], which records it for the guard.

mod ignore;
mod layout;

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use ahash::AHashMap;
use livescope_guard::{Probe, Recheck, Recorder};
use livescope_installed::Release;
use livescope_installed::cpython::Libraries;
use livescope_namespace::cpython::{identifier, text};
use livescope_runtime::descriptor::{is_native_getter, is_slot};
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyType};

use super::bookkeeping::Bookkeeping;
use super::sink::Sink;
use super::walk::Request;
use super::{Object, Options, Role};
pub(super) use ignore::Ignore;
pub(super) use layout::{Layout, Pickling};

/// A [`Recorder`], with what one walk has learned about classes and libraries.
pub(super) struct Reader<'a, 'py> {
    pub py: Python<'py>,
    pub options: &'a Options,
    pub role: Option<Role>,
    pub libraries: Libraries<'a, 'py>,
    pub ignore: Ignore<'a, 'py>,
    /// The target and what it wraps, if they are a library's. They are entered all the same.
    pub entered: Vec<Object<'py>>,
    /// Whether the walk has loaded a module, which may have changed what it had already read.
    pub has_imported: bool,
    /// Whether it has met an `lru_cache` whose results are watched.
    pub has_memoizer: bool,
    recorder: Recorder<'py>,
    layouts: AHashMap<Address, Rc<Layout<'py>>>,
}

impl<'py> Deref for Reader<'_, 'py> {
    type Target = Recorder<'py>;

    fn deref(&self) -> &Recorder<'py> {
        &self.recorder
    }
}

impl DerefMut for Reader<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.recorder
    }
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(py: Python<'py>, options: &'a Options, request: Request, is_weak: bool) -> PyResult<Self> {
        let mut recorder = Recorder::new(request.has_guard, is_weak);
        recorder.warns_if_slow = !(options.quiet || options.observed || options.complete);
        if request.role == Some(Role::Compiler) {
            recorder.skip_scratch();
        }
        Ok(Self {
            py,
            options,
            role: request.role,
            libraries: Libraries::new(py, &options.follow)?,
            ignore: Ignore::new(options),
            entered: Vec::new(),
            has_imported: false,
            has_memoizer: false,
            recorder,
            layouts: AHashMap::new(),
        })
    }

    pub fn into_recorder(self) -> Recorder<'py> {
        self.recorder
    }

    /// Records reads from here on if the sink's current node is guarded.
    pub fn follow(&mut self, sink: &Sink<'_, 'py>) {
        self.recorder.is_on = sink.is_guarded();
    }

    /// Adds the check that `make` builds from a copy of the options that affect data.
    pub fn recheck_with(
        &mut self,
        subject: &Object<'py>,
        make: impl FnOnce(Options) -> PyResult<Box<dyn Recheck>>,
    ) -> PyResult<()> {
        if self.recorder.is_on {
            let hashers = self.options.hashers.iter();
            let hashers = hashers
                .map(|(class, hasher)| (class.clone_ref(self.py), hasher.clone_ref(self.py)))
                .collect();
            self.recorder.recheck(subject, make(Options { hashers, ..Options::for_data() })?);
        }
        Ok(())
    }

    pub fn is_entered<T>(&self, definition: &Bound<'py, T>) -> bool {
        self.entered.iter().any(|entered| entered.is(definition))
    }

    pub fn identifier(&self, name: &str) -> Object<'py> {
        identifier(self.py, name).into_any()
    }

    pub fn layout(&mut self, class: &Bound<'py, PyType>) -> Rc<Layout<'py>> {
        let libraries = &mut self.libraries;
        self.layouts
            .entry(Address::of(class))
            .or_insert_with(|| Rc::new(Layout::of(class, libraries)))
            .clone()
    }

    /// What a class or its bases hold under `name`.
    pub fn member(&mut self, class: &Object<'py>, name: &str) -> Option<Object<'py>> {
        let name = self.identifier(name);
        self.one(class, Probe::Member(&name))
    }

    /// What an object keeps under `name`, in a native field or in its dictionary.
    pub fn field(&mut self, object: &Object<'py>, name: &str) -> Option<Object<'py>> {
        let (class, name) = (object.get_type(), identifier(self.py, name));
        let members = [class::member(&class::native_base(&class), &name), class::member(&class, &name)];
        let Some(descriptor) = members.into_iter().flatten().find(|it| is_slot(it) || is_native_getter(it))
        else {
            return self.one(object, Probe::Own(&name));
        };
        let read = || Probe::Field(descriptor.as_borrowed()).read(object);
        // A getter that makes a new object each time, or fails, reports something that does not change.
        match (read(), read()) {
            (Some(first), Some(second)) if !first.is(&second) => Some(first),
            (None, _) if name != "cell_contents" && !is_slot(&descriptor) => None,
            _ => self.one(object, Probe::Field(&descriptor)),
        }
    }

    /// The names and values in the object's dictionary, by turns, but for bookkeeping and what is ignored.
    pub fn own_attributes(&mut self, object: &Object<'py>, bookkeeping: Bookkeeping) -> Vec<Object<'py>> {
        self.recorder.attributes(object, bookkeeping.names(), self.ignore.attributes_of(object))
    }

    /// `sys.modules[name]`
    pub fn loaded_module(&mut self, name: &str) -> Option<Object<'py>> {
        let name = self.identifier(name);
        self.recorder.global(&self.libraries.modules, &name).filter(|module| !module.is_none())
    }

    /// The release and name of a library's module.
    pub fn library_module(&mut self, value: &Object<'py>) -> Option<(Release, String)> {
        let globals = instance_dict(value.cast::<PyModule>().ok()?)?;
        Some((self.libraries.of_namespace(&globals)?, module_name_in(&globals)))
    }

    /// Runs what may load modules. `None` if it raises.
    pub fn importing(
        &mut self,
        load: impl FnOnce() -> PyResult<Object<'py>>,
    ) -> PyResult<Option<Object<'py>>> {
        let before = self.libraries.modules.len();
        let loaded = unless_raised(self.py, load());
        self.has_imported |= self.libraries.modules.len() != before;
        loaded
    }
}

pub(super) fn module_name_in(globals: &Bound<'_, PyDict>) -> String {
    globals
        .get_item(intern!(globals.py(), "__name__"))
        .ok()
        .flatten()
        .as_ref()
        .and_then(text)
        .unwrap_or_default()
}
