//! Objects by what the pickle protocol says that they are.

use livescope_digest::Tag;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::{stored, text};
use livescope_rules::{InstanceKind, inner_pickles};
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, descriptor, intern, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::object::{attributes, stored_state};
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::deferred::{Omitted, patches};
use crate::cpython::reader::{Layout, Reader};
use crate::cpython::sink::{Copies, PartName, Sink, Task};
use crate::cpython::{Object, scalar};

/// The first in which a large buffer can be handed over without a copy.
const PROTOCOL: u8 = 5;

/// The index of the state in what `__reduce_ex__` gives.
const STATE: usize = 2;

/// The indices, in what `__reduce_ex__` gives, of the iterators over list and dictionary items.
const ITERATORS: [usize; 2] = [3, 4];

/// What an object pickles as.
pub(super) enum Pickle<'py> {
    /// The name of a global.
    Name(String),
    /// The callable, its arguments, the state and the items, with the iterators run to their ends.
    Parts(Vec<Object<'py>>),
    Refused,
}

impl<'py> Pickle<'py> {
    pub fn of(object: &Object<'py>) -> PyResult<Self> {
        Ok(unless_raised(object.py(), Self::try_of(object))?.unwrap_or(Self::Refused))
    }

    fn try_of(object: &Object<'py>) -> PyResult<Self> {
        let py = object.py();
        let reduced = match class::reducer(&object.get_type()) {
            Some(reducer) => reducer.call1((object,))?,
            None => object.call_method1(intern!(py, "__reduce_ex__"), (PROTOCOL,))?,
        };
        if let Some(name) = text(&reduced) {
            return Ok(Self::Name(name));
        }
        let mut parts = reduced.cast_into::<PyTuple>()?.as_slice().to_vec();
        parts.resize(parts.len().max(6), py.None().into_bound(py));
        // Some classes give their `__dict__` as the state only once something has asked for it.
        if parts[STATE].cast_exact::<PyDict>().is_ok_and(|state| state.is_empty()) {
            parts[STATE] = py.None().into_bound(py);
        }
        for index in ITERATORS {
            if !parts[index].is_none() {
                let items = parts[index].try_iter()?.map(|item| py.check_signals().and(item));
                parts[index] = PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any();
            }
        }
        Ok(Self::Parts(parts))
    }
}

pub(super) fn pickled<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
    pickle: Pickle<'py>,
) -> PyResult<()> {
    let mut parts = match pickle {
        Pickle::Parts(parts) => parts,
        Pickle::Name(name) => return named(reader, sink, object, layout, name),
        Pickle::Refused => {
            sink.tag(Tag::Refused);
            sink.cannot_see(Opaque::instance_of(&layout.class));
            return Ok(());
        }
    };
    if layout.has_users_pickling {
        note_dropped_attributes(reader, sink, object, layout, &parts[STATE]);
    } else if layout.has_installed_base {
        parts[STATE] = with_attributes_sorted(object, parts[STATE].clone())?;
    }
    if layout.is_library && !layout.has_identity {
        sink.set_copies(Copies::ArraysAndContainers);
    }
    sink.tag(Tag::Reduced);
    sink.begin_stand_in(Some(&parts[STATE]))?;
    if layout.kind == InstanceKind::Frozen {
        // A named tuple's field pickles with its docstring.
        let is_field = class::name(&layout.class) == "_tuplegetter";
        return if is_field { sink.put(&parts[1].get_item(0)?) } else { sink.put_all(&parts) };
    }
    sink.put_all(&parts)?;
    depend_on_inner_pickles(reader, sink, &parts)?;
    if layout.is_library || layout.rows.iter().any(|row| row.has_unpickled_options) {
        put_unpickled_attributes(reader, sink, object, layout)?;
    }
    Ok(())
}

/// An object that pickles as the name of a global: a library's constant, or the user's singleton.
fn named<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
    name: String,
) -> PyResult<()> {
    let export = match reader.libraries.export(object, Some(&name)) {
        None => reader.libraries.release_of_global(object, &name)?.map(|release| (release, name.clone())),
        export => export,
    };
    if let Some((release, name)) = export {
        sink.library_name(&release, &name);
        return Ok(());
    }
    sink.field(Tag::Singleton, name.as_bytes());
    match layout.kind {
        InstanceKind::Frozen => Ok(()),
        // A compiled function, such as Cython's, or a ufunc that was made at run time.
        InstanceKind::Native => {
            sink.cannot_see(Opaque::instance_of(&layout.class));
            Ok(())
        }
        InstanceKind::Plain => attributes(reader, sink, object, layout, Bookkeeping::Wrapper, &[]),
        _ => stored_state(reader, sink, object, layout),
    }
}

/// Notes the attributes that the user's own pickling does not pass on as they are.
fn note_dropped_attributes<'py>(
    reader: &Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
    state: &Object<'py>,
) {
    let (state, ignored) = (state.cast_exact::<PyDict>().ok(), reader.ignore.attributes_of(object));
    let is_kept = |(name, value): &(Object<'py>, Object<'py>)| {
        ignored.iter().any(|it| it.is(name))
            || state.and_then(|state| state.get_item(name).ok()?).is_some_and(|kept| kept.is(value))
    };
    let slots =
        layout.slots.iter().filter_map(|(name, slot)| Some((name.clone(), descriptor::read(slot, object)?)));
    let own = instance_dict(object).and_then(|own| own.copy().ok()).into_iter().flatten();
    let mut dropped: Vec<_> =
        own.chain(slots).filter(|it| !is_kept(it)).filter_map(|(name, _)| text(&name)).collect();
    dropped.sort_unstable();
    if !dropped.is_empty() {
        let node = sink.node();
        sink.deferred.omissions.note(node, Omitted::Dropped(dropped.into()));
    }
}

/// A library's `__setstate__` may restore attributes in another order, and a loaded value must keep its key.
/// Keys of the state that are no attributes stay in their order.
fn with_attributes_sorted<'py>(object: &Object<'py>, state: Object<'py>) -> PyResult<Object<'py>> {
    // An object with slots gives its dictionary and then its slots.
    let pair = state.cast_exact::<PyTuple>().ok().map(|it| it.as_slice()).filter(|it| it.len() == 2);
    let (Some(attributes), Ok(dict)) =
        (instance_dict(object), pair.map_or(&state, |pair| &pair[0]).cast_exact::<PyDict>())
    else {
        return Ok(state);
    };
    let mut entries: Vec<_> = dict.copy()?.into_iter().collect();
    entries.sort_by_cached_key(|(key, _)| text(key).filter(|_| attributes.contains(key).unwrap_or(false)));
    let sorted = PyDict::new(object.py());
    for (key, value) in entries {
        sorted.set_item(key, value)?;
    }
    match pair {
        Some(pair) => Ok(PyTuple::new(object.py(), [sorted.as_any(), &pair[1]])?.into_any()),
        None => Ok(sorted.into_any()),
    }
}

/// The user's code that is named inside the bytes that a compiled object pickles as.
fn depend_on_inner_pickles<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    parts: &[Object<'py>],
) -> PyResult<()> {
    for (module, name) in inner_pickles::globals_named_in(parts)? {
        if reader.libraries.of_name(&module).is_some() {
            continue;
        }
        let listed = name.as_ref().map_or_else(|| module.clone(), |name| format!("{module}.{name}"));
        let mut steps = name.iter().flat_map(|name| name.split('.'));
        match module::loaded(reader.py, &module)
            .and_then(|module| steps.try_fold(module, |owner, step| stored(&owner, step)))
        {
            Some(found) => _ = sink.depend(listed, DependencyKind::Member, Task::Value(found))?,
            None => sink.cannot_see(Opaque::new(format!("{listed}, which its pickle names"))),
        }
    }
    Ok(())
}

/// The user's functions, and any options, among the attributes of a library's object. Its pickle may leave them out.
fn put_unpickled_attributes<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
) -> PyResult<()> {
    let Some(attributes) = instance_dict(object) else { return Ok(()) };
    let has_options = layout.rows.iter().any(|row| row.has_unpickled_options);
    let mut kept: Vec<_> = attributes.copy()?.into_iter().collect();
    kept.retain(|(name, value)| {
        has_options && scalar::is_scalar(value) && text(name).is_some_and(|name| !name.starts_with('_'))
            || value.is_callable() && patches::holds_user_code(reader, value)
    });
    kept.sort_by_cached_key(|(name, _)| text(name));
    kept.iter().try_for_each(|(name, value)| sink.put_part(PartName::Attribute(name), value))
}
