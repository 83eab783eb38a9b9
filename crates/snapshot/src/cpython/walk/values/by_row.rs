//! Instances of a class that has a [row](crate::cpython::walk::known).

use livescope_runtime::object::instance_dict;
use livescope_runtime::unless_raised;
use pyo3::prelude::*;

use super::layout::Layout;
use crate::cpython::classes::{qualname, text};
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

/// The attributes that the layout's rows call scratch.
pub(super) fn scratch_names(object: &Object<'_>, layout: &Layout<'_>) -> Vec<String> {
    let own = || instance_dict(object).into_iter().flat_map(|own| own.keys()).filter_map(|name| text(&name));
    let names = layout.scratch.iter().flat_map(|name| match name.strip_prefix('*') {
        Some(ending) => own().filter(|name| name.ends_with(ending)).collect(),
        None => vec![name.to_string()],
    });
    names.collect()
}
