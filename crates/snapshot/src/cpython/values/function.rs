//! Functions, written in Python or native.

use std::sync::Arc;

use livescope_bytecode::cpython::copy_code;
use livescope_digest::Tag;
use livescope_guard::Probe;
use livescope_installed::Release;
use livescope_namespace::cpython::{stored, stored_text};
use livescope_rules::{environment, generated};
use livescope_runtime::{function, intern, unless_raised};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule, PyFunction};

use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::deferred::Omitted;
use crate::cpython::names::{BytecodeAnalysis, counted_attributes, env_vars};
use crate::cpython::reader::{Reader, module_name_in};
use crate::cpython::sink::{PartName, Sink, Task};

/// The attributes of a function that can be replaced, as they were at one moment.
pub(crate) struct Fields<'py> {
    pub code: Object<'py>,
    pub defaults: Option<Object<'py>>,
    pub keyword_defaults: Option<Object<'py>>,
    /// `None` if they are computed on demand, and that fails.
    pub annotations: Option<Object<'py>>,
    name: Option<Object<'py>>,
}

impl<'py> Fields<'py> {
    pub fn of(reader: &mut Reader<'_, 'py>, function: &Bound<'py, PyFunction>) -> PyResult<Self> {
        let (py, mut values) = (reader.py, [const { None }; 5]);
        let names = [
            intern!(py, "__code__"),
            intern!(py, "__defaults__"),
            intern!(py, "__kwdefaults__"),
            intern!(py, "__annotations__"),
            intern!(py, "__name__"),
        ];
        for (value, name) in values.iter_mut().zip(names) {
            *value = unless_raised(py, function.getattr(name))?.filter(|it| !it.is_none());
        }
        reader.function(function, &values);
        let [code, defaults, keyword_defaults, annotations, name] = values;
        let code = code.ok_or_else(|| PyRuntimeError::new_err("the function's code cannot be read"))?;
        Ok(Self { code, defaults, keyword_defaults, annotations, name })
    }
}

/// A function as a value: whoever has it can also read its attributes.
pub(super) fn function<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    function: &Bound<'py, PyFunction>,
) -> PyResult<()> {
    if !reader.is_entered(function)
        && let Some(release) = reader.libraries.of_function(function)
        && library_function(reader, sink, function, &release)?
    {
        return Ok(());
    }
    sink.give_identity();
    sink.tag(Tag::Function);
    let node = sink.node();
    sink.deferred.omissions.note(node, Omitted::Titles);
    sink.put_optional(Fields::of(reader, function)?.name)?;
    sink.link(Task::Code(function.clone(), None));
    if !reader.options.complete {
        // They are keyed with the titles, if other code can read them.
        counted_attributes(function)?.iter().for_each(|name| reader.ignore.attribute(function, name));
    }
    put_attributes(reader, sink, function)
}

/// Writes a function whose globals are a library's. False if the library generated it from text.
fn library_function<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    function: &Bound<'py, PyFunction>,
    release: &Release,
) -> PyResult<bool> {
    let code = function::code(function)?;
    let definition = code.qualified_name().to_string_lossy().into_owned();
    if let Some((release, name)) = reader.libraries.export(function, None) {
        reader.field(function, "__code__");
        sink.library_name(&release, &name);
        sink.text(&definition);
        return library_callable(reader, sink, function, &name).map(|()| true);
    }
    let file = code.file_name()?;
    if file.to_str().is_ok_and(|file| file.starts_with('<') && !file.starts_with("<frozen")) {
        return Ok(false);
    }
    // It was made at run time, as a decorator's wrapper is, so what it closes over is its settings.
    let fields = Fields::of(reader, function)?;
    let name = format!("{}.{definition}", module_name_in(function::globals(function).cast()?));
    sink.library_name(release, &name);
    put_code(sink, &fields.code)?;
    let generated::Closure { instead_of_cells, scratch } = generated::closure(&name);
    for name in scratch {
        reader.ignore.attribute(function, name);
    }
    if let Some(name) = instead_of_cells {
        sink.put_optional(reader.field(function, name))?;
    } else {
        sink.put_optional(fields.defaults)?;
        sink.put_optional(fields.keyword_defaults)?;
        for index in 0..code.free_variables().len() {
            sink.put_optional(reader.one(function, Probe::Cell(index)))?;
        }
    }
    put_attributes(reader, sink, function).map(|()| true)
}

/// What comes with a library's function or class, whose dotted name is `name`.
pub(super) fn library_callable<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    callable: &Object<'py>,
    name: &str,
) -> PyResult<()> {
    let (module, name) = name.rsplit_once('.').unwrap_or_default();
    sink.deferred.libraries.note_module(module, true);
    if environment::reads_any_variable(module, name) {
        env_vars::depend_on_all(reader, sink)
    } else {
        env_vars::named_by(reader, sink, callable)
    }
}

fn put_attributes<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    function: &Bound<'py, PyFunction>,
) -> PyResult<()> {
    sink.put_pairs(&reader.own_attributes(function, Bookkeeping::Wrapper), PartName::Attribute)
}

pub(super) fn builtin<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    builtin: &Bound<'py, PyCFunction>,
) -> PyResult<()> {
    let is_receiver = |it: &Object<'py>| {
        !it.is_none() && !it.is_instance_of::<PyModule>() && !it.is_instance_of::<PyCapsule>()
    };
    let name = || stored_text(builtin, "__name__").unwrap_or_default();
    if let Some(receiver) = stored(builtin, "__self__").filter(is_receiver) {
        if let Some((release, name)) = reader.libraries.export(builtin, None) {
            sink.library_name(&release, &name);
            return Ok(());
        }
        sink.field(Tag::BuiltinMethod, name().as_bytes());
        return sink.put(&receiver);
    }
    let module = stored_text(builtin, "__module__").unwrap_or_default();
    let release = reader.libraries.of_name(if module.is_empty() { "builtins" } else { &module });
    let name = format!("{module}.{}", stored_text(builtin, "__qualname__").unwrap_or_else(name));
    if release.is_none() {
        sink.cannot_see(Opaque::new(format!("the compiled function {name}")));
    }
    sink.library_name(&release.unwrap_or_default(), &name);
    Ok(())
}

/// Writes the digest of the code's canonical form, and the objects that a tool has put among its constants.
pub(crate) fn put_code<'py>(sink: &mut Sink<'_, 'py>, code: &Object<'py>) -> PyResult<Arc<BytecodeAnalysis>> {
    let analysis = BytecodeAnalysis::of(code)?;
    sink.field(Tag::Digest, &analysis.digest);
    for (name, docstring) in &analysis.exposed_docstrings {
        sink.text(name);
        sink.field(Tag::Note, docstring);
    }
    if analysis.details.has_foreign_constants {
        sink.put_all(&copy_code(code)?.foreign)?;
    }
    Ok(analysis)
}
