//! A function as it runs: its code, defaults and annotations, and all that it reads.

use livescope_digest::Tag;
use livescope_guard::{Probe, View};
use livescope_inspect_compat::cpython::peel;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::text;
use livescope_rules::generated;
use livescope_runtime::code::Code;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::{Scope, annotations, reads};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};
use crate::cpython::values::{Fields, put_code, view};

/// `first` is the first argument, if it is known.
pub(crate) fn code<'a, 'py>(
    reader: &mut Reader<'a, 'py>,
    sink: &mut Sink<'a, 'py>,
    function: &Bound<'py, PyFunction>,
    first: Option<&Object<'py>>,
    is_describer: bool,
) -> PyResult<()> {
    let fields = Fields::of(reader, function)?;
    let code = Code::cast(fields.code.clone())?;
    sink.begin_definition();
    sink.tag(Tag::Code);
    if derived_code(reader, sink, &code, &fields)? {
        return Ok(());
    }
    let analysis = put_code(sink, &fields.code)?;
    if !analysis.details.is_understood {
        sink.cannot_see(Opaque::new("bytecode that no compiler of this Python makes"));
    }
    let scope = Scope::of(function, first, is_describer)?;
    reads::reads(reader, sink, &analysis, &code, &scope)?;
    defaults(reader, sink, &code, &fields)?;
    annotations::annotations(reader, sink, function, fields.annotations, &scope)?;
    if let Some(layer) = peel(function)? {
        reader.field(function, "__wrapped__");
        sink.put(&layer.inner)?;
    }
    Ok(())
}

/// Writes code that a library has generated from what is keyed anyway, and says whether it is that.
fn derived_code<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    code: &Code<'py>,
    fields: &Fields<'py>,
) -> PyResult<bool> {
    let Some((package, names)) = generated::derived_code(code) else { return Ok(false) };
    let default = |name: &&str| {
        let name = reader.identifier(name);
        reader.one(fields.keyword_defaults.as_ref()?, Probe::Entry(&name))
    };
    let Some(inputs) = names.iter().map(default).collect::<Option<Vec<_>>>() else { return Ok(false) };
    sink.library_name(&reader.libraries.of_name(package).unwrap_or_default(), package);
    inputs.iter().try_for_each(|input| sink.put(input)).map(|()| true)
}

fn defaults<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    code: &Code<'py>,
    fields: &Fields<'py>,
) -> PyResult<()> {
    let mut defaults = Vec::new();
    if let Some(values) = &fields.defaults {
        let names = code.parameters().positional.iter().rev().map(ToString::to_string);
        defaults.extend(names.zip(view(reader, sink, values, View::Tuple).into_iter().rev()));
        defaults.reverse();
    }
    if let Some(entries) = &fields.keyword_defaults {
        let entries = view(reader, sink, entries, View::Dict);
        defaults.extend(entries.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, pair[1].clone()))));
    }
    for (name, value) in defaults {
        if !reader.ignore.has_parameter(&name, reader.ignore.is_target(code)) {
            let node = sink.depend(name, DependencyKind::Default, Task::Value(value))?;
            sink.deferred.exposure.expose(node);
        }
    }
    Ok(())
}
