//! Classes and modules that count whole.

use livescope_qual_names::QualName;
use livescope_runtime::class::{member as class_member, mro};
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType};

use crate::DependencyKind;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{is_immutable, is_written_in_python, module_name, qualname, stored, text};
use crate::cpython::guard::{Address, Probe, View, instance_dict};
use crate::cpython::library::Release;
use crate::cpython::walk::left_out::LeftOut;
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn class(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        let name = qualname(class);
        let release = self.libraries.of_class(class).or_else(|| self.release_of_compiled(class));
        if !is_written_in_python(class)
            || release.is_some() && !self.entered.contains_key(&Address::of(class))
        {
            if !is_immutable(class) {
                self.note_left_out(LeftOut::LibraryClass);
            }
            if release.is_none() {
                self.opaque(format!("the compiled class {name}"));
            }
            let name = format!("{}.{name}", module_name(class));
            self.key.library_name(&release.unwrap_or_default(), &name);
            self.library_callable(class, &name)?;
            return self.class_patches(class);
        }
        self.key.give_identity();
        self.begin_definition(name.clone());
        self.key.tag(Tag::Class);
        self.note_left_out(LeftOut::Titles);
        let own_name = self.field(class, "__name__");
        self.put_optional(own_name)?;
        self.class_of(class);
        // It is made anew when the bases of this class, or of any above it, are replaced.
        self.field(class, "__mro__");
        let bases = self.field(class, "__bases__");
        self.put_as("__bases__", bases)?;
        let prefix = name.rsplit('.').next().unwrap_or_default();
        self.layout(class).scratch_members.iter().for_each(|name| self.ignore_attribute(class, name));
        self.model_members(class, prefix)?;
        self.members_of(class, Bookkeeping::Class, Some(prefix))?;
        self.settings_sources(class)?;
        self.virtual_subclasses(class)?;
        self.value_aliases(class)?;
        self.class_annotations(class)
    }

    /// The classes given to an abstract class's `register`.
    fn virtual_subclasses(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        if class_member(class, intern!(self.py, "_abc_impl")).is_none() {
            return Ok(());
        }
        let references = self.guard.all(class, View::Registered).unwrap_or_default();
        let registered = references.iter().map(|reference| reference.call0());
        let mut registered = registered.collect::<PyResult<Vec<_>>>()?;
        registered.retain(|class| !class.is_none());
        if !registered.is_empty() {
            self.depend("register".into(), DependencyKind::Member, Task::Members(registered.into()))?;
        }
        Ok(())
    }

    /// The further values by which an enum's members are found. A flag keeps only a cache there.
    fn value_aliases(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        let is_flag = mro(class).iter().any(|base| base.cast().is_ok_and(|base| qualname(base) == "Flag"));
        let name = self.identifier("_value2member_map_");
        let Some(by_value) = Probe::Member(name.as_borrowed())
            .read(class)
            .filter(|it| !is_flag && it.is_instance_of::<PyDict>())
        else {
            return Ok(());
        };
        self.guard.one(class, Probe::Member(&name));
        for pair in self.view(&by_value, View::Dict).chunks_exact(2) {
            if stored(&pair[1], "_value_").is_some_and(|value| !value.is(&pair[0])) {
                self.put_all(pair)?;
            }
        }
        Ok(())
    }

    /// The release and name of a library's module.
    pub(crate) fn library_module(&mut self, value: &Object<'py>) -> Option<(Release, String)> {
        let globals = instance_dict(value.cast::<PyModule>().ok()?)?;
        Some((self.libraries.of_namespace(&globals)?, name_in(&globals)))
    }

    pub(crate) fn module(&mut self, module: &Bound<'py, PyModule>) -> PyResult<()> {
        if let Some((release, name)) = self.library_module(module) {
            self.key.library_name(&release, &name);
            self.note_library_module(&name);
            self.note_left_out(LeftOut::LibraryModule);
            return Ok(());
        }
        self.load_lazy_module(module)?;
        self.load_lazy_submodules(module, None)?;
        let globals = instance_dict(module);
        self.key.give_identity();
        self.begin_definition(globals.as_ref().map(name_in).unwrap_or_default());
        self.key.tag(Tag::Module);
        self.note_left_out(LeftOut::UserModule);
        self.class_of(module);
        // A library's hook, as lazy loaders install, is not entered, yet it may import more of the user's code.
        let hooks = ["__getattr__", "__getattribute__"]
            .map(|name| class_member(&module.get_type(), &PyString::intern(self.py, name)));
        let own_hook = globals.and_then(|globals| globals.get_item("__getattr__").ok()?);
        let mut hooks = hooks.into_iter().chain([own_hook]).flatten();
        if hooks.any(|hook| hook.cast().is_ok_and(|hook| self.libraries.of_function(hook).is_some())) {
            self.opaque("what a library's __getattr__ loads into this module");
        }
        self.members_of(module, Bookkeeping::Module, None)
    }

    /// Each member is a dependency. They are sorted, so moving a method is no change.
    fn members_of(
        &mut self,
        owner: &Object<'py>,
        bookkeeping: Bookkeeping,
        prefix: Option<&str>,
    ) -> PyResult<()> {
        // `ignore` takes a member by the name under which it is listed.
        let options = self.options;
        for ignored in &options.ignore {
            let name = match prefix {
                Some(prefix) => {
                    ignored.last_attribute().filter(|_| ignored.parent() == Some(QualName::symbol(prefix)))
                }
                None => ignored.root().filter(|_| ignored.is_symbol()),
            };
            name.into_iter().for_each(|name| self.ignore_attribute(owner, name));
        }
        let entries = self.own_attributes(owner, bookkeeping);
        let mut members: Vec<_> =
            entries.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, &pair[1]))).collect();
        members.sort_by(|(first, _), (second, _)| first.cmp(second));
        for (name, member) in members {
            let task = match self.load_if_lazy(member.clone())? {
                // A module's own functions say what they read of its imports. `left_out` covers other code.
                Some(member) => match self.library_module(&member).filter(|_| prefix.is_none()) {
                    Some((release, name)) => Task::Note(format!("module {name} of {release}").into()),
                    None => Task::Value(member),
                },
                None => Task::Note("failed import".into()),
            };
            let listed = prefix.map(|prefix| format!("{prefix}.{name}"));
            let node = self.depend(name, DependencyKind::Member, task)?;
            listed.into_iter().for_each(|listed| self.list_as(node, listed));
        }
        Ok(())
    }
}

fn name_in(globals: &Bound<'_, PyDict>) -> String {
    globals.get_item("__name__").ok().flatten().as_ref().and_then(text).unwrap_or_default()
}
