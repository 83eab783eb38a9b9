//! What can be decided only once all code has been seen.
//!
//! While the walk runs, tasks leave notes here. When no task is left, each note is turned into dependencies of the
//! node that left it, which may give the walk more to do.

pub(super) mod exposure;
mod libraries;
mod memory;
mod omitted;
pub(super) mod patches;
mod sharing;
pub(super) mod text;

use pyo3::prelude::*;

use super::reader::Reader;
use super::sink::Sink;
pub(super) use omitted::Omitted;
pub(super) use sharing::{AccessId, Distrusted};

#[derive(Default)]
pub(super) struct Deferred<'py> {
    pub omissions: omitted::Omissions<'py>,
    pub exposure: exposure::Exposure,
    pub libraries: libraries::ReachedLibraries,
    pub text_calls: text::TextCalls<'py>,
    pub accesses: sharing::Accesses<'py>,
    pub memories: memory::Memories,
}

/// Adds the dependencies that the notes so far call for. It can be called again after more tasks have run.
pub(super) fn add_dependencies<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>) -> PyResult<()> {
    omitted::add_what_is_read(reader, sink)?;
    text::add_named_globals(reader, sink)?;
    reopen(reader, sink, 0);
    patches::add_those_read_by_name(reader, sink)?;
    libraries::add_settings(reader, sink)
}

/// The last step: says which names lead to one object or to the same memory.
pub(super) fn link_shared_objects<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
) -> PyResult<()> {
    sharing::link_written_holders(reader, sink)?;
    memory::link_overlapping(sink);
    Ok(())
}

fn reopen<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>, node: livescope_digest::NodeId) {
    sink.reopen(node);
    reader.follow(sink);
}
