//! Containers and instances, by what they hold.

use std::collections::BTreeSet;

use ahash::AHashMap;
use livescope_runtime::class::{exports_buffer, member as class_member};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::by_row::scratch_names;
use super::layout::{Contents, Layout, Pickling};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{is_native_getter, is_slot, native_base, qualname, text};
use crate::cpython::guard::{Address, Probe, View};
use crate::cpython::walk::left_out::LeftOut;
use crate::cpython::walk::{Object, PartName, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn instance(&mut self, object: &Object<'py>) -> PyResult<()> {
        let layout = self.layout(&object.get_type());
        if self.standard_output(object, &layout) {
            return Ok(());
        }
        self.key.tag(Tag::Object);
        self.class_of(object);
        if layout.has_identity {
            self.key.give_identity();
        }
        layout.hidden.iter().for_each(|hidden| self.note_left_out(LeftOut::Attributes(hidden)));
        // A user's subclass may have its own use for such a name.
        if !layout.is_library && !layout.scratch.is_empty() {
            let names: BTreeSet<_> = scratch_names(object, &layout).iter().filter_map(text).collect();
            self.note_left_out(LeftOut::Dropped(names.into_iter().collect()));
        }
        layout.unwatched.into_iter().for_each(|what| self.unwatched(what));
        if self.padded(object, &layout)? || self.read_by_row(object, &layout)? {
            return Ok(());
        }
        // Such an object stands for something that lives elsewhere, as a file system does.
        let is_handle = layout.contents == Contents::Nothing
            && layout.is_library
            && layout.pickling == Pickling::OwnReduce;
        match layout.contents {
            Contents::Frozen => {
                self.pickled(object, &layout)?;
                if layout.is_library { Ok(()) } else { self.attributes(object, &layout, layout.bookkeeping) }
            }
            Contents::Foreign => self.foreign(object, &layout),
            _ if is_handle => self.foreign(object, &layout),
            Contents::Output => self.output(&layout),
            Contents::Environment => self.all_variables(object),
            Contents::Fields(_) | Contents::Wrapper(_) | Contents::Memoizer => {
                self.stored_state(object, &layout)
            }
            _ if layout.pickling == Pickling::Inherited || !self.key.is_on() => {
                self.stored_state(object, &layout)
            }
            _ => {
                self.watch(Task::State(object.clone()));
                self.pickled(object, &layout).map(drop)
            }
        }
    }

    pub(crate) fn class_of(&mut self, object: &Object<'py>) {
        let class = self.guard.one(object, Probe::Class);
        if let Some(class) = class {
            self.link(Task::Value(class));
        }
    }

    fn foreign(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> PyResult<()> {
        let exports = exports_buffer(&native_base(&layout.class));
        // The bytes of a `bitarray` do not say how many bits it has, or in what order.
        let is_written = !self.key.is_on() || exports && self.buffer(object)? && layout.is_only_a_buffer;
        if is_written || !self.pickled(object, layout)? {
            self.unwatched(format!("an object of type {}", qualname(&layout.class)));
        }
        // A masked array keeps its mask there, and NumPy does not pickle what a subclass adds.
        if exports || !layout.is_library {
            if exports || !self.key.is_on() {
                self.attributes(object, layout, layout.bookkeeping)?;
            } else {
                self.watch(Task::State(object.clone()));
            }
        }
        Ok(())
    }

    /// All that the object holds, read directly.
    pub(crate) fn stored_state(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> PyResult<()> {
        match layout.contents {
            Contents::Nothing
            | Contents::Frozen
            | Contents::Foreign
            | Contents::Output
            | Contents::Environment => {}
            Contents::Memoizer => self.check_memoized_results(object)?,
            Contents::Scalar => self.key.scalar(object)?,
            Contents::List => self.put_view(object, View::List)?,
            Contents::Tuple => self.put_view(object, View::Tuple)?,
            Contents::Dict => self.put_view(object, View::Dict)?,
            Contents::Set => {
                let members = self.view(object, View::Iterated);
                self.notes.parts.add_unnamed(members.len());
                self.link(Task::Members(members.into()));
            }
            Contents::OrderedDict => {
                let entries = self.view(object, View::Dict);
                let values: AHashMap<_, _> =
                    entries.chunks_exact(2).map(|pair| (Address::of(&pair[0]), &pair[1])).collect();
                let keys = self.view(object, View::Iterated);
                self.key.number(keys.len());
                for key in &keys {
                    match values.get(&Address::of(key)) {
                        Some(value) => self.put_part(PartName::Key(key), value)?,
                        None => self.put(key).map(|()| self.key.tag(Tag::Empty))?,
                    }
                }
            }
            Contents::DefaultDict => {
                self.put_view(object, View::Dict)?;
                self.put_field(object, "default_factory")?;
            }
            Contents::Deque => {
                self.put_view(object, View::Iterated)?;
                self.put_field(object, "maxlen")?;
            }
            Contents::Fields(names) => {
                names.iter().try_for_each(|name| self.put_field(object, name))?;
                // The dictionary of such an object holds copies and caches.
                if layout.is_exact {
                    return Ok(());
                }
            }
            Contents::Wrapper(names) => names.iter().try_for_each(|name| self.put_field(object, name))?,
            Contents::MappingView => {
                let referents = self.py.import("gc")?.call_method1("get_referents", (object,))?;
                self.notes.parts.begin_stand_in();
                self.put_all(&referents.extract::<Vec<_>>()?)?;
            }
        }
        self.attributes(object, layout, layout.bookkeeping)
    }

    /// The instance's dictionary and slots.
    pub(crate) fn attributes(
        &mut self,
        object: &Object<'py>,
        layout: &Layout<'py>,
        bookkeeping: Bookkeeping,
    ) -> PyResult<()> {
        self.attributes_except(object, layout, bookkeeping, &[])
    }

    pub(super) fn attributes_except(
        &mut self,
        object: &Object<'py>,
        layout: &Layout<'py>,
        bookkeeping: Bookkeeping,
        left_out: &[&str],
    ) -> PyResult<()> {
        let mut ignored = self.ignored_attributes.get(&Address::of(object)).cloned().unwrap_or_default();
        ignored.extend(left_out.iter().map(|name| self.identifier(name)));
        ignored.extend(scratch_names(object, layout));
        let entries = self.guard.attributes(object, bookkeeping, &ignored);
        self.put_attributes(&entries)?;
        for (name, descriptor) in
            layout.slots.iter().filter(|(name, _)| !ignored.iter().any(|it| it.is(name)))
        {
            match self.guard.one(object, Probe::Field(descriptor)) {
                Some(value) => self.put_part(PartName::Attribute(name), &value)?,
                None => self.key.tag(Tag::Empty),
            }
        }
        Ok(())
    }

    /// The names and values in the object's dictionary, but for bookkeeping and what is ignored.
    pub(crate) fn own_attributes(
        &mut self,
        object: &Object<'py>,
        bookkeeping: Bookkeeping,
    ) -> Vec<Object<'py>> {
        let ignored = self.ignored_attributes.get(&Address::of(object)).map_or(&[][..], Vec::as_slice);
        self.guard.attributes(object, bookkeeping, ignored)
    }

    pub(crate) fn view(&mut self, object: &Object<'py>, view: View) -> Vec<Object<'py>> {
        self.guard.all(object, view).unwrap_or_else(|| {
            self.opaque("a container that changed while it was read");
            Vec::new()
        })
    }

    fn put_view(&mut self, object: &Object<'py>, view: View) -> PyResult<()> {
        let parts = self.view(object, view);
        if view == View::Dict { self.put_pairs(&parts, PartName::Key) } else { self.put_all(&parts) }
    }

    fn put_field(&mut self, object: &Object<'py>, name: &str) -> PyResult<()> {
        let value = self.field(object, name);
        self.put_as(name, value)
    }

    /// What a standard class keeps under `name`, in C or in the instance's dictionary.
    pub(crate) fn field(&mut self, object: &Object<'py>, name: &str) -> Option<Object<'py>> {
        let (class, name) = (object.get_type(), PyString::intern(self.py, name));
        let members = [class_member(&native_base(&class), &name), class_member(&class, &name)];
        let Some(descriptor) =
            members.into_iter().flatten().find(|member| is_slot(member) || is_native_getter(member))
        else {
            return self.guard.one(object, Probe::Own(&name));
        };
        let read = || Probe::Field(descriptor.as_borrowed()).read(object);
        // A getter that makes a new object each time, or fails, reports something that does not change.
        match (read(), read()) {
            (Some(first), Some(second)) if !first.is(&second) => Some(first),
            (None, _) if name != "cell_contents" && !is_slot(&descriptor) => None,
            _ => self.guard.one(object, Probe::Field(&descriptor)),
        }
    }
}
