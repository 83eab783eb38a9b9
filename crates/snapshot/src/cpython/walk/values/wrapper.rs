//! Objects that stand for a function: registered ones, declared decorators, and any with `__wrapped__`.

use livescope_inspect_compat::cpython::{LayerKind, describer_of, peel};
use pyo3::prelude::*;

use super::layout::Contents;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::qualname;
use crate::cpython::walk::{Object, Walk};
use crate::tag::Tag;

impl<'py> Walk<'_, 'py> {
    /// Writes an object that stands for a function, and says whether it is one.
    pub(super) fn wrapper(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let describer = describer_of(object);
        let layout = self.layout(&object.get_type());
        if describer.is_none() && !matches!(layout.contents, Contents::Nothing | Contents::Foreign) {
            return Ok(false);
        }
        let Some(layer) = peel(object)?.filter(|layer| layer.kind.is_wrapper()) else { return Ok(false) };
        self.key.tag(Tag::Wrapper);
        self.descend_into_stand_in()?;
        self.put(&layer.inner)?;
        if let (LayerKind::Registered { settings }, Some(describer)) = (&layer.kind, describer) {
            // Its methods manage the function: they are no part of it.
            let release = self.libraries.of_class(&layout.class).unwrap_or_default();
            self.key.library_name(&release, &qualname(&layout.class));
            self.watch_through(&describer, object);
            return self.put(settings).map(|()| true);
        }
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
