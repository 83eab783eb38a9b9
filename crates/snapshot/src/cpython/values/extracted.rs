//! Instances whose rule extracts their content, as that of a frame gives its columns.

use livescope_digest::Tag;
use livescope_rules::{Expand, Mutability, Piece};
use livescope_runtime::unless_raised;
use pyo3::prelude::*;

use super::buffer::buffer;
use super::object::attributes;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::{Layout, Reader};
use crate::cpython::sink::{PartName, Sink, Task};
use crate::cpython::{Object, Role, recheck};

/// Writes the pieces that the rule gives, and the other attributes. False if no rule applies.
pub(super) fn extracted<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
    layout: &Layout<'py>,
) -> PyResult<bool> {
    let Some(extractor) = layout.extractor() else { return Ok(false) };
    let Some(pieces) = unless_raised(reader.py, (extractor.extract)(object))?.flatten() else {
        return Ok(false);
    };
    if extractor.mutability == Mutability::Mutable {
        recheck::contents(reader, sink, object)?;
    }
    sink.tag(Tag::Parts);
    for name in extractor.replaces {
        reader.field(object, name);
    }
    attributes(reader, sink, object, layout, layout.bookkeeping, extractor.replaces)?;
    if extractor.mutability == Mutability::Frozen {
        sink.stop_guarding();
    }
    sink.number(pieces.len());
    let (shared, others): (Vec<_>, _) =
        pieces.into_iter().partition(|it| matches!(it, Piece::SharedBytes(_)));
    put_pieces(reader, sink, shared)?;
    sink.begin_stand_in(None)?;
    put_pieces(reader, sink, others).map(|()| true)
}

/// One level of a nested structure. Changing it has no effect on what was compiled from it, so the guard only watches
/// the objects inside.
pub(crate) fn nested<'py>(
    reader: &Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    part: &Object<'py>,
    expand: Expand,
) -> PyResult<()> {
    sink.tag(Tag::Nested);
    put_pieces(reader, sink, expand(part)?)
}

fn put_pieces<'py>(
    reader: &Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    pieces: Vec<Piece<'py>>,
) -> PyResult<()> {
    for piece in pieces {
        match piece {
            Piece::Value(value) => sink.put(&value)?,
            Piece::Attribute(name, value) => {
                sink.text(name);
                sink.put_as(name, Some(value))?;
            }
            Piece::Item(key, value) => sink.put_part(PartName::Key(&key), &value)?,
            Piece::Bytes(bytes) | Piece::SharedBytes(bytes) => {
                if !buffer(sink, &bytes)? {
                    sink.put(&bytes)?;
                }
            }
            Piece::Nested(part, expand) => _ = sink.link(Task::Nested(part, expand)),
            // A compiler often keeps caches. If one kernel's guard watched them through a kernel that it calls, it
            // would be stale after each compilation.
            Piece::Compiler(_)
                if matches!(reader.role, Some(Role::DispatcherTarget | Role::DispatcherArgument)) => {}
            Piece::Transform(machinery) | Piece::Compiler(machinery) => {
                _ = sink.link(Task::Machinery(machinery))
            }
            Piece::Opaque(reason) => sink.cannot_see(Opaque::new(reason)),
        }
    }
    Ok(())
}
