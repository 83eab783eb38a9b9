//! Objects that stand for a function: registered ones, declared decorators, and any with `__wrapped__`.

use livescope_inspect_compat::cpython::{Description, LayerKind, Registration, peel};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction};

use super::layout::Contents;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::qualname;
use crate::cpython::walk::{Object, Task, Walk};
use crate::tag::Tag;

/// Wrappers may form a cycle.
const MOST_LAYERS: usize = 10_000;

impl<'py> Walk<'_, 'py> {
    /// Writes an instance of a registered class, and says whether it is one.
    pub(super) fn registered_wrapper(&mut self, object: &Object<'py>) -> PyResult<bool> {
        // Nearly every walk meets a builtin, which has no other need of a layout.
        if object.is_instance_of::<PyCFunction>() && Registration::of(&object.get_type()).is_none() {
            return Ok(false);
        }
        let layout = self.layout(&object.get_type());
        let Some(registration) = &layout.registration else { return Ok(false) };
        if !registration.is_followed && self.exported_callable(object) {
            return Ok(true);
        }
        let Description { functions, settings } = registration.describe(object)?;
        self.key.tag(Tag::Wrapper);
        self.descend_into_stand_in()?;
        // Its methods manage the functions: they are no part of them.
        let release = self.libraries.of_class(&layout.class).unwrap_or_default();
        self.key.library_name(&release, &qualname(&layout.class));
        self.watch_through(&registration.describe, object);
        self.put_all(&functions)?;
        if registration.is_followed {
            functions.iter().try_for_each(|function| self.follow(function))?;
        }
        self.put(&settings).map(|()| true)
    }

    /// Enters the function under any decorators, wherever it lies. A registered layer decides for itself.
    fn follow(&mut self, callable: &Object<'py>) -> PyResult<()> {
        let mut inner = callable.clone();
        for _ in 0..MOST_LAYERS {
            if Registration::of(&inner.get_type()).is_some() {
                break;
            }
            let Some(layer) = peel(&inner)? else { break };
            inner = layer.inner;
        }
        if let Ok(function) = inner.cast_into::<PyFunction>() {
            self.link(Task::Code(function, None));
        }
        Ok(())
    }

    /// Writes a declared decorator or an object with `__wrapped__`, and says whether it is one.
    pub(super) fn wrapper(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let layout = self.layout(&object.get_type());
        if !matches!(layout.contents, Contents::Nothing | Contents::Foreign) || layout.is_described {
            return Ok(false);
        }
        let Some(layer) = peel(object)?.filter(|layer| layer.kind.is_wrapper()) else { return Ok(false) };
        self.key.tag(Tag::Wrapper);
        self.descend_into_stand_in()?;
        self.put(&layer.inner)?;
        self.class_of(object);
        let is_declared = matches!(layer.kind, LayerKind::Decorator { .. });
        if !is_declared {
            self.opaque(format!("the settings of a {} wrapper", qualname(&layout.class)));
        }
        // A library's wrapper keeps its compiled code and statistics among its attributes.
        if is_declared || !layout.is_library {
            self.attributes(object, &layout, Bookkeeping::Wrapper)?;
        } else {
            self.field(object, "__wrapped__");
        }
        Ok(true)
    }
}
