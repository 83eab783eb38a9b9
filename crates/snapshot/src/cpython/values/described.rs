//! Objects for which the user has declared what matters: by a hasher, or as a wrapper of a function.
//!
//! ```python
//! class Kernel:
//!     @property
//!     def warps(self): return self._warps
//! register(Kernel, lambda kernel: (kernel.fn, kernel.warps))
//! ```
//!
//! A hasher may ask anything, such as a file's time, so the guard calls it again. The *describer* of a registered
//! wrapper only reads the wrapper, so the guard watches what it reads: `kernel.fn`, and through the property,
//! `kernel._warps`. The rest of the object, such as its caches, may change.

use livescope_digest::Tag;
use livescope_guard::Probe;
use livescope_inspect_compat::cpython::{Description, LayerKind, Registration, peel};
use livescope_namespace::cpython::{Location, locate};
use livescope_rules::InstanceKind;
use livescope_runtime::class::qualname;
use livescope_runtime::descriptor;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction, PyString};

use super::exported_callable;
use super::object::{attributes, class_of};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::deferred::Omitted;
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{Sink, Task};

/// Wrappers may form a cycle.
const MAX_LAYERS: usize = 10_000;

pub(super) fn hashed<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
    hasher: Object<'py>,
) -> PyResult<()> {
    sink.tag(Tag::Hashed);
    class_of(reader, sink, value);
    if reader.layout(&value.get_type()).has_identity {
        sink.give_identity();
    }
    sink.begin_stand_in(None)?;
    let stand_in = recheck::computed(reader, value, Source::Hasher(hasher.unbind()))?;
    sink.link(Task::StandIn(stand_in));
    Ok(())
}

/// Writes an instance of a registered class, and says whether it is one.
pub(super) fn registered_wrapper<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<bool> {
    // Nearly every walk meets a builtin and a class, whose own classes need no layout otherwise.
    let class = object.get_type();
    let is_rarely_registered =
        object.is_instance_of::<PyCFunction>() || object.is_instance_of::<pyo3::types::PyType>();
    if is_rarely_registered && Registration::of(&class).is_none() {
        return Ok(false);
    }
    let layout = reader.layout(&class);
    let Some(registration) = &layout.registration else { return Ok(false) };
    if !registration.is_followed && exported_callable(reader, sink, object) {
        return Ok(true);
    }
    let Description { functions, settings } = registration.describe(object)?;
    sink.tag(Tag::Wrapper);
    sink.begin_stand_in(None)?;
    // Its methods manage the functions: they are no part of them.
    sink.library_name(&reader.libraries.of_class(&class).unwrap_or_default(), &qualname(&class));
    reader.one(object, Probe::Class);
    sink.watch(match registration.describe.cast::<PyFunction>() {
        Ok(function) => Task::Describer(function.clone(), object.clone()),
        Err(_) => Task::State(object.clone()),
    });
    sink.put_all(&functions)?;
    for function in functions.iter().filter(|_| registration.is_followed) {
        enter_innermost(sink, function)?;
    }
    sink.put(&settings).map(|()| true)
}

/// Enters the function under any decorators, wherever it lies. A registered layer decides for itself.
fn enter_innermost<'py>(sink: &mut Sink<'_, 'py>, callable: &Object<'py>) -> PyResult<()> {
    let mut inner = callable.clone();
    for _ in 0..MAX_LAYERS {
        match peel(&inner)?.filter(|_| Registration::of(&inner.get_type()).is_none()) {
            Some(layer) => inner = layer.inner,
            None => {
                if let Ok(function) = inner.cast_into::<PyFunction>() {
                    sink.link(Task::Code(function, None));
                }
                return Ok(());
            }
        }
    }
    sink.cannot_see(Opaque::new("wrappers that never end"));
    Ok(())
}

/// Writes a declared decorator or an object with `__wrapped__`, and says whether it is one.
pub(super) fn wrapper<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<bool> {
    let layout = reader.layout(&object.get_type());
    if !matches!(layout.kind, InstanceKind::Plain | InstanceKind::Native) || layout.is_described {
        return Ok(false);
    }
    let Some(layer) = peel(object)?.filter(|layer| layer.kind.is_wrapper()) else { return Ok(false) };
    let is_declared = matches!(layer.kind, LayerKind::Decorator { .. });
    // All that the user's own wrapper does is in its class and its attributes.
    if !is_declared && !layout.is_library && !layout.has_active_base && layout.kind == InstanceKind::Plain {
        sink.give_identity();
    } else if !is_declared {
        sink.cannot_see(Opaque::new(format!("the settings of a {} wrapper", qualname(&layout.class))));
    }
    sink.tag(Tag::Wrapper);
    sink.begin_stand_in(None)?;
    sink.put(&layer.inner)?;
    class_of(reader, sink, object);
    // A library's wrapper keeps its compiled code and statistics among its attributes.
    if is_declared || !layout.is_library {
        let node = sink.node();
        sink.deferred.omissions.note(node, Omitted::Titles);
        attributes(reader, sink, object, &layout, Bookkeeping::Wrapper, &[])?;
    } else {
        reader.field(object, "__wrapped__");
    }
    Ok(true)
}

/// For a describer's `object.name`: watches what that property or method reads. False if it is neither.
pub(crate) fn watch_accessor<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> bool {
    let (Location::DataDescriptor(member) | Location::Member(member)) = locate(object, name, &mut **reader)
    else {
        return false;
    };
    let is_property = member.get_type().is(descriptor::property_class(reader.py));
    let accessor = if is_property { reader.field(&member, "fget") } else { Some(member) };
    let Some(Ok(function)) = accessor.map(Bound::cast_into::<PyFunction>) else { return false };
    sink.watch(Task::Describer(function, object.clone()));
    true
}
