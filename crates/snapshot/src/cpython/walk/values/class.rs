//! Classes and modules that count whole.

use livescope_qual_names::QualName;
use pyo3::prelude::*;
use pyo3::types::{PyModule, PyType};

use crate::DependencyKind;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{is_written_in_python, module_name, qualname, text};
use crate::cpython::guard::{Address, instance_dict};
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn class(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        let name = qualname(class);
        let release = self.libraries.of_class(class);
        if !is_written_in_python(class)
            || release.is_some() && !self.entered.contains_key(&Address::of(class))
        {
            if release.is_none() {
                self.opaque(format!("the compiled class {name}"));
            }
            self.key.library_name(&release.unwrap_or_default(), &format!("{}.{name}", module_name(class)));
            return Ok(());
        }
        self.key.give_identity();
        self.begin_definition(name.clone());
        self.key.tag(Tag::Class);
        let own_name = self.field(class, "__name__");
        self.put_optional(own_name)?;
        self.class_of(class);
        // It is made anew when the bases of this class, or of any above it, are replaced.
        self.field(class, "__mro__");
        let bases = self.field(class, "__bases__");
        self.put_as("__bases__", bases)?;
        self.members_of(class, Bookkeeping::Class, name.rsplit('.').next())?;
        self.class_annotations(class)
    }

    pub(crate) fn module(&mut self, module: &Bound<'py, PyModule>) -> PyResult<()> {
        let globals = instance_dict(module);
        let name = globals
            .as_ref()
            .and_then(|globals| text(&globals.get_item("__name__").ok()??))
            .unwrap_or_default();
        if let Some(release) = globals.and_then(|globals| self.libraries.of_namespace(&globals)) {
            self.key.library_name(&release, &name);
            return Ok(());
        }
        self.key.give_identity();
        self.begin_definition(name);
        self.key.tag(Tag::Module);
        self.class_of(module);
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
            let task = self
                .load_if_lazy(member.clone())?
                .map_or_else(|| Task::Note("failed import".into()), Task::Value);
            if let Some((node, prefix)) = self.depend(name, DependencyKind::Member, task)?.zip(prefix) {
                self.notes
                    .entries
                    .entry(node)
                    .and_modify(|entry| entry.name = format!("{prefix}.{}", entry.name));
            }
        }
        Ok(())
    }
}
