//! Containers and instances, by what they hold.

use std::collections::BTreeSet;

use ahash::AHashMap;
use livescope_digest::Tag;
use livescope_guard::{Probe, View};
use livescope_namespace::cpython::{identifier, text};
use livescope_rules::{InstanceKind, outputs};
use livescope_runtime::descriptor::property_class;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, unless_raised};
use pyo3::prelude::*;

use super::buffer::{buffer, padded};
use super::extracted::extracted;
use super::memoized::changed_results;
use super::pickle::{Pickle, pickled};
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::deferred::Omitted;
use crate::cpython::names::env_vars;
use crate::cpython::reader::{Layout, Pickling, Reader};
use crate::cpython::sink::{Copies, PartName, Sink, Task};
use crate::cpython::{Object, recheck};

pub(super) fn instance<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<()> {
    let (layout, node) = (reader.layout(&object.get_type()), sink.node());
    if layout.can_be_written_to && outputs::standard_outputs(reader.py).iter().any(|stream| stream.is(object))
    {
        sink.field(Tag::Note, b"standard output");
        return Ok(());
    }
    sink.tag(Tag::Object);
    class_of(reader, sink, object);
    note_what_rules_omit(sink, object, &layout);
    if let Some(affecting_results) = output_attributes(object, &layout)? {
        // A user's subclass may also keep data, such as the records that a handler collects.
        if !layout.is_library {
            sink.deferred.omissions.note(node, Omitted::OwnAttributes);
        }
        return put_fields(reader, sink, object, affecting_results);
    }
    if layout.has_identity {
        sink.give_identity();
    }
    if object.is_callable() {
        sink.deferred.exposure.note_holder(node);
    }
    if layout.has_installed_base {
        // The user's own methods may write to one array through either of two names.
        sink.set_copies(if layout.is_library { Copies::Arrays } else { Copies::None });
        // A wrapper only calls what it holds.
        if !object.is_callable() {
            sink.deferred.exposure.expose(Some(node));
        }
    } else if !layout.is_exact {
        sink.set_copies(Copies::None);
    }
    if padded(sink, object, &layout)? {
        if layout.kind != InstanceKind::Frozen && !reader.memory(object)? {
            recheck::contents(reader, sink, object)?;
        }
        return attributes(reader, sink, object, &layout, layout.bookkeeping, &[]);
    }
    if extracted(reader, sink, object, &layout)? {
        return Ok(());
    }
    match layout.kind {
        InstanceKind::Frozen => {
            pickled(reader, sink, object, &layout, Pickle::of(object)?)?;
            if layout.is_library {
                Ok(())
            } else {
                attributes(reader, sink, object, &layout, layout.bookkeeping, &[])
            }
        }
        InstanceKind::Native => native(reader, sink, object, &layout),
        // Such an object may stand for something that lives elsewhere, as a file system does.
        InstanceKind::Plain if layout.is_library && layout.pickling == Pickling::OwnReduce => {
            native(reader, sink, object, &layout)
        }
        InstanceKind::Environment => env_vars::put_all(reader, sink, object),
        InstanceKind::Fields(_) | InstanceKind::Wrapper(_) | InstanceKind::Memoizer => {
            // A wrapper and a property have a docstring of their own.
            if !matches!(layout.kind, InstanceKind::Fields(_)) || layout.class.is(property_class(reader.py)) {
                sink.deferred.omissions.note(node, Omitted::Titles);
            }
            stored_state(reader, sink, object, &layout)
        }
        _ if layout.pickling == Pickling::Inherited
            || matches!(sink.tasks.get(node), Some(Task::State(_))) =>
        {
            stored_state(reader, sink, object, &layout)
        }
        // The pickle is keyed, and the guard watches the state that it is made from.
        _ => {
            sink.watch(Task::State(object.clone()));
            pickled(reader, sink, object, &layout, Pickle::of(object)?)
        }
    }
}

pub(super) fn class_of<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>, object: &Object<'py>) {
    if let Some(class) = reader.one(object, Probe::Class) {
        sink.link(Task::Value(class));
    }
}

fn note_what_rules_omit<'py>(sink: &mut Sink<'_, 'py>, object: &Object<'py>, layout: &Layout<'py>) {
    let node = sink.node();
    for row in &layout.rows {
        if !row.hidden.is_empty() {
            sink.deferred.omissions.note(node, Omitted::Hidden(row.hidden));
        }
        if let Some(what) = row.unwatched {
            sink.cannot_watch(what);
        }
    }
    // A user's subclass may have its own use for a name that the library uses for scratch.
    if !layout.is_library {
        let names: BTreeSet<_> = scratch_names(object, layout).iter().filter_map(text).collect();
        if !names.is_empty() {
            sink.deferred.omissions.note(node, Omitted::Dropped(names.into_iter().collect()));
        }
    }
}

/// If the object is a logger, a pool or the like: the few attributes that can affect a result.
fn output_attributes(object: &Object<'_>, layout: &Layout<'_>) -> PyResult<Option<&'static [&'static str]>> {
    if let InstanceKind::Output(attributes) = layout.kind {
        return Ok(Some(attributes));
    }
    let Some(is_output) = layout.rows.iter().find_map(|row| row.is_output) else { return Ok(None) };
    Ok((unless_raised(object.py(), is_output(object))? == Some(true)).then_some(&[]))
}

/// An object with state that Python does not show. Its buffer or its pickle has to tell.
fn native<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
) -> PyResult<()> {
    let has_buffer = class::exports_buffer(&class::native_base(&layout.class));
    // The guard looks first, so that it also sees a change that comes while the key is written.
    let is_memory_watched = has_buffer && layout.is_only_a_buffer && reader.memory(object)?;
    // The bytes of a `bitarray` do not say how many bits it has, or in what order, so its pickle is keyed too.
    if !(has_buffer && buffer(sink, object)? && is_memory_watched) {
        let pickle = Pickle::of(object)?;
        if matches!(pickle, Pickle::Parts(_)) {
            recheck::contents(reader, sink, object)?;
        }
        pickled(reader, sink, object, layout, pickle)?;
    }
    // A masked array keeps its mask there, and NumPy does not pickle what a subclass adds.
    if has_buffer {
        attributes(reader, sink, object, layout, layout.bookkeeping, &[])?;
    }
    Ok(())
}

/// All that the object holds, read directly.
pub(super) fn stored_state<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
) -> PyResult<()> {
    match layout.kind {
        InstanceKind::Plain
        | InstanceKind::Frozen
        | InstanceKind::Native
        | InstanceKind::Output(_)
        | InstanceKind::Environment => {}
        InstanceKind::Memoizer => changed_results(reader, sink, object)?,
        InstanceKind::Scalar => sink.scalar(object)?,
        InstanceKind::List => put_view(reader, sink, object, View::List)?,
        InstanceKind::Tuple => put_view(reader, sink, object, View::Tuple)?,
        InstanceKind::Dict => put_view(reader, sink, object, View::Dict)?,
        InstanceKind::Set => {
            let members = view(reader, sink, object, View::Iterated);
            sink.note_unnamed_parts(members.len());
            sink.link(Task::Members(members.into()));
        }
        InstanceKind::OrderedDict => put_ordered_dict(reader, sink, object)?,
        InstanceKind::DefaultDict => {
            put_view(reader, sink, object, View::Dict)?;
            put_fields(reader, sink, object, &["default_factory"])?;
        }
        InstanceKind::Deque => {
            put_view(reader, sink, object, View::Iterated)?;
            put_fields(reader, sink, object, &["maxlen"])?;
        }
        // The dictionary of such an object holds copies and caches.
        InstanceKind::Fields(names) if layout.is_exact => return put_fields(reader, sink, object, names),
        InstanceKind::Fields(names) | InstanceKind::Wrapper(names) => {
            put_fields(reader, sink, object, names)?
        }
        InstanceKind::MappingView => {
            let referents = reader.py.import("gc")?.call_method1("get_referents", (object,))?;
            sink.begin_stand_in(None)?;
            sink.put_all(&referents.extract::<Vec<_>>()?)?;
        }
    }
    attributes(reader, sink, object, layout, layout.bookkeeping, &[])
}

fn put_ordered_dict<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<()> {
    let entries = view(reader, sink, object, View::Dict);
    let values: AHashMap<_, _> =
        entries.chunks_exact(2).map(|pair| (Address::of(&pair[0]), &pair[1])).collect();
    let keys = view(reader, sink, object, View::Iterated);
    sink.number(keys.len());
    for key in &keys {
        match values.get(&Address::of(key)) {
            Some(value) => sink.put_part(PartName::Key(key), value)?,
            None => sink.put(key).map(|()| sink.tag(Tag::Empty))?,
        }
    }
    Ok(())
}

/// The instance's dictionary and slots, but for `except`.
pub(super) fn attributes<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
    bookkeeping: Bookkeeping,
    except: &[&str],
) -> PyResult<()> {
    let mut skipped = reader.ignore.attributes_of(object).to_vec();
    skipped.extend(except.iter().map(|name| reader.identifier(name)));
    skipped.extend(scratch_names(object, layout));
    let mut entries = reader.attributes(object, bookkeeping.names(), &skipped);
    // Such a class restores its attributes in an order of its own, and a loaded value must keep its key.
    if layout.is_described {
        entries.as_chunks_mut::<2>().0.sort_by_cached_key(|[name, _]| text(name));
    }
    sink.put_pairs(&entries, PartName::Attribute)?;
    for (name, descriptor) in layout.slots.iter().filter(|(name, _)| !skipped.iter().any(|it| it.is(name))) {
        match reader.one(object, Probe::Field(descriptor)) {
            Some(value) => sink.put_part(PartName::Attribute(name), &value)?,
            None => sink.tag(Tag::Empty),
        }
    }
    Ok(())
}

/// The names of the attributes that the layout's rows call scratch, whether or not they are set yet.
fn scratch_names<'py>(object: &Object<'py>, layout: &Layout<'py>) -> Vec<Object<'py>> {
    let patterns = || layout.rows.iter().flat_map(|row| row.scratch);
    let mut names: Vec<_> = patterns().map(|name| identifier(object.py(), name).into_any()).collect();
    let is_scratch = |name: String| {
        patterns().any(|it| it.strip_prefix('*').map_or(name == *it, |end| name.ends_with(end)))
    };
    // Unpickling leaves names that are equal to the interned ones, and not the same.
    if !names.is_empty()
        && let Some(own) = instance_dict(object)
    {
        names.extend(own.keys().iter().filter(|name| text(name).is_some_and(is_scratch)));
    }
    names
}

/// All of a container's items or entries.
pub(crate) fn view<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    view: View,
) -> Vec<Object<'py>> {
    reader.all(object, view).unwrap_or_else(|| {
        sink.cannot_see(Opaque::new("a container that changed while it was read"));
        Vec::new()
    })
}

fn put_view<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    kind: View,
) -> PyResult<()> {
    let parts = view(reader, sink, object, kind);
    if kind == View::Dict { sink.put_pairs(&parts, PartName::Key) } else { sink.put_all(&parts) }
}

fn put_fields<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    names: &[&str],
) -> PyResult<()> {
    names.iter().try_for_each(|name| sink.put_as(name, reader.field(object, name)))
}
