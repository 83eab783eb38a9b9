//! What a value holds, when it is keyed whole. This file sends each value to the one for its kind.
//!
//! | value | what is keyed | where |
//! | --- | --- | --- |
//! | `helper`, `len` | its code and attributes, or its name | [`function`] |
//! | `Model`, `mymodule` | its members | [`class`] |
//! | one with a hasher, `jit(helper)` | what the user has declared | [`described`] |
//! | `[a, b]`, `Model()`, a logger | its class, items and attributes | [`object`] |
//! | `functools.cache(helper)` | also its results, once they are changed | [`memoized`] |
//! | a frame, a tensor | the pieces that its rule extracts | [`extracted`] |
//! | `numpy.ones(3)` | its bytes | [`buffer`] |
//! | `Decimal(1)` | what it pickles as | [`pickle`] |

mod buffer;
mod class;
mod described;
mod extracted;
mod function;
mod memoized;
mod object;
mod pickle;

use livescope_digest::{Encoder, Tag, large};
use livescope_rules::calls::SpecialFunction;
use livescope_runtime::class::qualname;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCode, PyFunction, PyType};

use super::blind::Opaque;
use super::reader::Reader;
use super::sink::{Sink, Task};
use super::{Object, scalar};
pub(super) use class::{globals, virtual_subclasses};
pub(super) use described::watch_accessor;
pub(super) use extracted::nested;
pub(super) use function::{Fields, put_code};
pub(super) use object::view;

/// A value, whole: as its hasher gives it, if it has one.
pub(super) fn value<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
) -> PyResult<()> {
    match sink.hashers.of(value) {
        Some(hasher) => described::hashed(reader, sink, value, hasher),
        None => value_without_hasher(reader, sink, value),
    }
}

pub(super) fn value_without_hasher<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
) -> PyResult<()> {
    if scalar::is_scalar(value) {
        return sink.scalar(value);
    }
    if SpecialFunction::of(value).is_some_and(SpecialFunction::reaches_by_name) {
        sink.cannot_see(Opaque::new(format!("{}()", value.getattr("__name__")?.extract::<String>()?)));
    }
    if let Ok(function) = value.cast::<PyFunction>() {
        return function::function(reader, sink, function);
    }
    if described::registered_wrapper(reader, sink, value)? {
        return Ok(());
    }
    if let Ok(code) = value.cast::<PyCode>() {
        sink.tag(Tag::CodeObject);
        return put_code(sink, code).map(drop);
    }
    if let Ok(builtin) = value.cast::<PyCFunction>() {
        return function::builtin(reader, sink, builtin);
    }
    let is_definition = value.is_instance_of::<PyType>() || value.is_instance_of::<PyModule>();
    if !is_definition && (exported_callable(reader, sink, value) || described::wrapper(reader, sink, value)?)
    {
        return Ok(());
    }
    state(reader, sink, value)
}

/// What an object holds, whatever hashers and the registry say about it.
pub(super) fn state<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    object: &Object<'py>,
) -> PyResult<()> {
    if let Ok(class) = object.cast::<PyType>() {
        class::class(reader, sink, class)
    } else if let Ok(function) = object.cast::<PyFunction>() {
        function::function(reader, sink, function)
    } else if let Ok(module) = object.cast::<PyModule>() {
        class::module(reader, sink, module)
    } else {
        object::instance(reader, sink, object)
    }
}

/// Writes a callable that a library offers by name, and says whether it is one.
fn exported_callable<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
) -> bool {
    if !value.is_callable() || reader.is_entered(value) {
        return false;
    }
    let Some((release, name)) = reader.libraries.export(value, None) else { return false };
    sink.library_name(&release, &name);
    sink.text(&qualname(&value.get_type()));
    true
}

/// Scalars are sorted here, and the graph sorts the rest.
pub(super) fn set_members<'py>(sink: &mut Sink<'_, 'py>, members: &[Object<'py>]) -> PyResult<()> {
    sink.forget_order();
    sink.tag(Tag::Members);
    let Some(py) = members.first().map(Bound::py) else { return Ok(()) };
    let (mut scalars, mut encoder) = (Vec::new(), Encoder::default());
    for member in members {
        py.check_signals()?;
        if sink.is_inline(member) {
            scalar::write(member, &mut encoder)?;
            scalars.push(encoder.finish());
        } else {
            sink.link(Task::Value(member.clone()));
        }
    }
    large::sort_by_key(&mut scalars, |&digest| digest, || py.check_signals())?;
    for digest in scalars {
        py.check_signals()?;
        sink.digest(digest);
    }
    Ok(())
}
