//! Environment variables: one by name, all of them, or those that a settings class reads.
//!
//! ```python
//! os.getenv("LEVEL")  # that variable, or its absence
//! os.getenv(name)     # all of them, but for those that the shell sets for itself
//! Settings()          # those that its fields are filled from
//! OpenAI()            # those that its `__init__` names
//! ```

use std::collections::BTreeSet;

use livescope_activity::{Key, ReadId, Step};
use livescope_bytecode::{Argument, Callee};
use livescope_guard::View;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::text;
use livescope_qual_names::QualName;
use livescope_rules::environment;
use livescope_runtime::{class, function, intern, unless_raised};
use livescope_syntax::Constant;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFunction, PyString, PyType};

use super::{BytecodeAnalysis, lookup};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{PartName, Sink, Task};
use crate::cpython::values::view;

/// `os.environ`, which a test may have replaced by a plain dictionary.
pub(super) fn environ<'py>(reader: &mut Reader<'_, 'py>) -> Option<Object<'py>> {
    let (os, name) = (reader.libraries.namespace_of("os")?, reader.identifier("environ"));
    reader.global(&os, &name)
}

/// The names and values in `os.environ` or the like, sorted, but for those that are ignored.
fn variables<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    environ: &Object<'py>,
) -> Vec<(String, Object<'py>)> {
    let data = reader.field(environ, "_data").unwrap_or_else(|| environ.clone());
    let name = |key: &Object<'py>| match key.cast::<PyBytes>() {
        Ok(bytes) => bytes.as_bytes().escape_ascii().to_string(),
        Err(_) => text(key).unwrap_or_default(),
    };
    let entries = view(reader, sink, &data, View::Dict);
    let mut variables: Vec<_> =
        entries.chunks_exact(2).map(|pair| (name(&pair[0]), pair[1].clone())).collect();
    variables.retain(|(name, _)| !is_ignored(reader, name));
    variables.sort_by(|(first, _), (second, _)| first.cmp(second));
    variables
}

fn is_ignored(reader: &Reader<'_, '_>, name: &str) -> bool {
    !reader.ignore.is_empty() && reader.ignore.has(&variable_name(name))
}

/// Writes `os.environ` as a whole value.
pub(crate) fn put_all<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    environ: &Object<'py>,
) -> PyResult<()> {
    let mut variables = variables(reader, sink, environ);
    variables.retain(|(name, _)| !environment::is_shell_variable(name));
    sink.number(variables.len());
    variables
        .iter()
        .try_for_each(|(name, value)| sink.put_part(PartName::Key(&PyString::new(reader.py, name)), value))
}

/// Makes the whole environment a dependency of the running task.
pub(crate) fn depend_on_all<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>) -> PyResult<()> {
    if let Some(environ) = environ(reader).filter(|_| !reader.ignore.has(&environ_name())) {
        sink.depend("os.environ".into(), DependencyKind::Global, Task::Value(environ))?;
    }
    Ok(())
}

/// Keys the variables that a library's function, or the constructor of its class, names in its own code.
pub(crate) fn named_by<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    callable: &Object<'py>,
) -> PyResult<()> {
    let py = reader.py;
    let functions = match callable.cast::<PyType>() {
        Ok(class) if class::is_immutable(class) || reader.layout(class).is_output() => return Ok(()),
        Ok(class) => {
            [intern!(py, "__init__"), intern!(py, "__post_init__")].map(|name| class::member(class, name))
        }
        Err(_) => [Some(callable.clone()), None],
    };
    let mut names = BTreeSet::new();
    for outer in functions.into_iter().flatten().filter_map(|it| it.cast_into::<PyFunction>().ok()) {
        let wrapped = function::attribute(&outer, intern!(py, "__wrapped__"))?;
        for function in wrapped.and_then(|it| it.cast_into().ok()).into_iter().chain([outer]) {
            names.extend(variables_named_in(&function)?);
        }
    }
    names.retain(|name| !environment::is_shell_variable(name) && !is_ignored(reader, name));
    for name in names {
        let Some(environ) = environ(reader) else { break };
        let Some(task) = lookup::item(reader, &environ, &PyString::new(py, &name))?.task() else {
            return depend_on_all(reader, sink);
        };
        sink.depend(variable_name(&name).to_string(), DependencyKind::Global, task)?;
    }
    Ok(())
}

/// Keys what making an instance of the class reads, if it is a settings class.
pub(crate) fn of_settings_class<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<()> {
    if !environment::is_settings_class(class) {
        return Ok(());
    }
    let Some(sources) = unless_raised(reader.py, environment::settings_sources(class))? else {
        return depend_on_all(reader, sink);
    };
    let variables = environ(reader).map(|environ| variables(reader, sink, &environ)).unwrap_or_default();
    for (name, value) in variables.into_iter().filter(|(name, _)| sources.has(name)) {
        sink.depend(variable_name(&name).to_string(), DependencyKind::Global, Task::Value(value))?;
    }
    let owner = class::qualname(class);
    for file in sources.files {
        // Reading a pipe would take its contents from the program, or never end.
        if file.exists() && !file.is_file() {
            sink.cannot_see(Opaque::new(format!("the env_file of {owner}")));
            continue;
        }
        let name = format!("env_file {}", file.display());
        let contents = recheck::computed(reader, class, Source::File(file))?;
        if memchr::memmem::find(contents.cast::<PyBytes>()?.as_bytes(), b"${").is_some() {
            depend_on_all(reader, sink)?;
        }
        sink.depend(name, DependencyKind::Member, Task::Value(contents))?;
    }
    if let Some(option) = sources.unseen {
        sink.cannot_see(Opaque::new(format!("the {option} of {owner}")));
    }
    Ok(())
}

pub(super) fn environ_name() -> QualName {
    QualName::symbol("os").attribute("environ")
}

/// `os.environ['NAME']`
fn variable_name(name: &str) -> QualName {
    environ_name().item(QualName::literal(Constant::Str(name.as_bytes().into())))
}

/// The literal keys of `getenv(...)`, `environ.get(...)`, `environ[...]` and `... in environ`, going by those names.
fn variables_named_in(function: &Bound<'_, PyFunction>) -> PyResult<Vec<String>> {
    let (py, code) = (function.py(), function::code(function)?);
    if !code.names().iter().any(|name| name.is(intern!(py, "environ")) || name.is(intern!(py, "getenv"))) {
        return Ok(Vec::new());
    }
    let analysis = BytecodeAnalysis::of(code.object())?;
    let (reads, details) = (&analysis.reads, &analysis.details);
    let is_named = |read: ReadId, expected: &str| analysis.last_name(reads[read].step) == Some(expected);
    let is_getter = |read| {
        is_named(read, "getenv")
            || is_named(read, "get") && reads[read].step.base().is_some_and(|base| is_named(base, "environ"))
    };
    let calls =
        details.calls.iter().filter(|call| matches!(call.callee, Callee::Read(read) if is_getter(read)));
    let tests = details.memberships.iter().filter(|test| is_named(test.container, "environ"));
    let items = reads.iter().filter_map(|(_, read)| match read.step {
        Step::Item { base, key: Key::Literal(key) } if is_named(base, "environ") => {
            Some(Argument::Literal(key))
        }
        _ => None,
    });
    let keys = calls
        .filter_map(|call| call.arguments.first().copied())
        .chain(tests.map(|test| test.key))
        .chain(items);
    let name = |key| match key {
        Argument::Literal(key) => text(&reads.names().literal(key).to_object(py).ok()?),
        _ => None,
    };
    Ok(keys.filter_map(name).collect())
}
