//! Instances of a class that has a [row](crate::cpython::walk::known).

use livescope_runtime::object::instance_dict;
use livescope_runtime::unless_raised;
use pyo3::prelude::*;

use super::layout::Layout;
use crate::cpython::classes::{identifier, qualname, text};
use crate::cpython::walk::known::{Part, ReaderKind};
use crate::cpython::walk::{Object, PartName, Task, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes the parts that the row's reader gives and the other attributes. False if it does not apply.
    pub(super) fn read_by_row(&mut self, object: &Object<'py>, layout: &Layout<'py>) -> PyResult<bool> {
        let Some(reader) = layout.reader else { return Ok(false) };
        // The general route tells the guard all that there is to tell.
        if !self.key.is_on() && reader.kind == ReaderKind::Data && reader.replaces.is_empty() {
            return Ok(false);
        }
        let parts = match self.key.is_on() || reader.kind == ReaderKind::Settings {
            true => unless_raised(self.py, (reader.read)(object))?.flatten(),
            false => Some(Vec::new()),
        };
        let Some(parts) = parts else { return Ok(false) };
        if reader.kind == ReaderKind::Data {
            self.unwatched(format!("an object of type {}", qualname(&layout.class)));
        }
        self.key.tag(Tag::Parts);
        reader.replaces.iter().for_each(|name| _ = self.field(object, name));
        self.attributes_except(object, layout, layout.bookkeeping, reader.replaces)?;
        self.key.number(parts.len());
        let (shared, others): (Vec<_>, _) =
            parts.into_iter().partition(|it| matches!(it, Part::SharedBytes(_)));
        shared.into_iter().try_for_each(|part| self.put_row_part(part))?;
        self.descend_into_stand_in()?;
        others.into_iter().try_for_each(|part| self.put_row_part(part)).map(|()| true)
    }

    fn put_row_part(&mut self, part: Part<'py>) -> PyResult<()> {
        match part {
            Part::Attribute(name, value) => {
                self.key.text(name);
                self.put_as(name, Some(value))?;
            }
            Part::Item(key, value) => self.put_part(PartName::Key(&key), &value)?,
            Part::Bytes(bytes) | Part::SharedBytes(bytes) => {
                if !self.buffer(&bytes)? {
                    self.put(&bytes)?;
                }
            }
            Part::Schema(schema) => _ = self.link(Task::Schema(schema)),
            Part::Opaque(what) => self.opaque(what),
        }
        Ok(())
    }
}

/// The names of the attributes that the layout's rows call scratch, whether or not they are set yet.
pub(super) fn scratch_names<'py>(object: &Object<'py>, layout: &Layout<'py>) -> Vec<Object<'py>> {
    let mut names: Vec<_> =
        layout.scratch.iter().map(|name| identifier(object.py(), name).into_any()).collect();
    let is_scratch = |name: String| {
        layout
            .scratch
            .iter()
            .any(|it| it.strip_prefix('*').map_or(name == *it, |ending| name.ends_with(ending)))
    };
    // Unpickling leaves names that are equal to the interned ones, and not the same.
    if let Some(own) = instance_dict(object).filter(|_| !names.is_empty()) {
        names.extend(own.keys().iter().filter(|name| text(name).is_some_and(is_scratch)));
    }
    names
}
