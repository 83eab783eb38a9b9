//! Where a walk starts: the target, and the arguments that it is given.

use livescope_activity::{Origin, ReadId, Step, Usage};
use livescope_digest::Tag;
use livescope_guard::{Probe, View};
use livescope_inspect_compat::cpython::{Callee, Layer, LayerKind, peel};
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::{stored, stored_text, text};
use livescope_qual_names::QualName;
use livescope_runtime::code::Code;
use livescope_runtime::{class, function, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyType};

use super::names::BytecodeAnalysis;
use super::reader::Reader;
use super::sink::{Sink, Task};
use super::{Object, Role, values};

/// `Callee` refuses a cycle of wrappers, but user code may make one afterwards.
const MAX_LAYERS: usize = 10_000;

pub(super) fn target<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    target: &Object<'py>,
) -> PyResult<()> {
    sink.tag(Tag::Target);
    let function = match target.cast::<PyType>() {
        Ok(class) => {
            for member in class::own_members(class).iter().flat_map(PyDictMethods::values) {
                enter_layers(reader, &stored(&member, "fget").unwrap_or(member))?;
            }
            None
        }
        Err(_) => match Callee::of(target, true) {
            Ok(callee) => Some(callee.function),
            Err(error)
                if error.is_instance_of::<PyTypeError>(reader.py)
                    && reader.role != Some(Role::CachedTarget) =>
            {
                return plain_value(reader, sink, target);
            }
            Err(error) => return Err(error),
        },
    };
    let definition = function.as_ref().map_or(target, Bound::as_any);
    sink.name_target(definition)?;
    enter_layers(reader, target)?;
    let (callable, receiver) = match peel(target)? {
        Some(Layer { inner, kind: LayerKind::Method { receiver }, .. }) => (inner, Some(receiver)),
        Some(Layer { inner, kind: LayerKind::Instance { receiver: Some(receiver) }, .. })
            if receiver.is(target) && is_call_method(reader, target, &inner) =>
        {
            (inner, Some(receiver))
        }
        _ => (target.clone(), None),
    };
    match callable.cast::<PyFunction>() {
        Ok(function) if reader.is_entered(function) || reader.libraries.of_function(function).is_none() => {
            // A library's object may do its work in other methods, as a kernel that is launched does.
            let is_instance = receiver.as_ref().is_some_and(|receiver| receiver.is(target));
            // An argument's other attributes are there for the compiler to read.
            let is_argument = matches!(reader.role, Some(Role::CachedArgument | Role::DispatcherArgument));
            if is_instance && (is_argument || reader.libraries.of_function(function).is_some()) {
                sink.link(Task::Value(target.clone()));
            }
            sink.link(Task::Code(function.clone(), receiver));
        }
        _ => {
            sink.link(Task::Value(callable.clone()));
            if let Some(receiver) = receiver {
                sink.depend("self".into(), DependencyKind::Parameter, Task::Value(receiver))?;
            }
        }
    }
    let is_undecorated = callable.is(definition);
    arguments(reader, sink, definition, is_undecorated)
}

/// A target with no Python function behind it is keyed as it would be if code read it whole.
fn plain_value<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    target: &Object<'py>,
) -> PyResult<()> {
    sink.name_target(target)?;
    let node = sink.link(Task::Value(target.clone()));
    if !target.is_instance_of::<PyModule>() {
        sink.deferred.exposure.expose(node);
    }
    arguments(reader, sink, target, false)
}

fn is_call_method<'py>(reader: &mut Reader<'_, 'py>, instance: &Object<'py>, function: &Object<'py>) -> bool {
    let name = intern!(reader.py, "__call__");
    let call = reader.one(instance, Probe::Class).and_then(|class| reader.one(&class, Probe::Member(name)));
    function.is_instance_of::<PyFunction>() && call.is_some_and(|call| call.is(function))
}

/// A target that is wholly a library's is entered all the same. A library's decorator around the user's function is not.
fn enter_layers<'py>(reader: &mut Reader<'_, 'py>, outermost: &Object<'py>) -> PyResult<()> {
    // A library's function that is only passed along is keyed by name, as it would be if code read it.
    if matches!(reader.role, Some(Role::CachedArgument | Role::DispatcherArgument | Role::Compiler)) {
        return Ok(());
    }
    let mut layers = vec![outermost.clone()];
    while let Some(layer) = peel(&layers[layers.len() - 1])?.filter(|_| layers.len() <= MAX_LAYERS) {
        layers.push(layer.inner);
    }
    let mut functions = layers.iter().filter_map(|layer| layer.cast().ok());
    if !functions.any(|function| reader.libraries.of_function(function).is_none()) {
        reader.entered.extend(layers);
    }
    Ok(())
}

fn arguments<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    definition: &Object<'py>,
    is_undecorated: bool,
) -> PyResult<()> {
    let (py, options) = (reader.py, reader.options);
    let code = definition.cast().ok().map(function::code).transpose()?;
    reader.ignore.target_code = code.as_ref().map(|code| code.object().clone().into_any());
    let mut args = Vec::new();
    for (given, value) in &options.args {
        let given = text(given.bind(py)).unwrap_or_default();
        let Some(parameter) =
            code.as_ref().and_then(|code| Some(code.parameters().find(&given)?.to_string()))
        else {
            let name = stored_text(definition, "__qualname__")
                .unwrap_or_else(|| class::qualname(&definition.get_type()));
            return Err(PyTypeError::new_err(format!("'{given}' is not a parameter of {name}")));
        };
        if !reader.ignore.has_parameter(&parameter, true) {
            args.push((parameter, value.bind(py)));
        }
    }
    args.sort_by(|(first, _), (second, _)| first.cmp(second));
    for (parameter, value) in args {
        reader.ignore.attributes_under(&QualName::symbol(&parameter), value);
        let is_unordered = match &code {
            Some(code) if is_undecorated && value.is_exact_instance_of::<PyDict>() => {
                hides_keyword_order(code, &parameter)?
            }
            _ => false,
        };
        let value = if is_unordered { sorted_by_name(reader, sink, value)? } else { value.clone() };
        let node = sink.depend(parameter, DependencyKind::Parameter, Task::Value(value))?;
        sink.deferred.exposure.expose(node);
    }
    Ok(())
}

/// Whether the parameter is the code's `**kwargs`, and the code only looks names up in it.
fn hides_keyword_order(code: &Code<'_>, parameter: &str) -> PyResult<bool> {
    let sees_frame =
        || code.names().iter().filter_map(text).any(|name| matches!(&*name, "locals" | "vars" | "_getframe"));
    if code.parameters().varkw.is_none_or(|name| name.to_string() != parameter) || sees_frame() {
        return Ok(false);
    }
    let analysis = BytecodeAnalysis::of(code.object())?;
    let reads = &analysis.reads;
    let is_keywords = |id: ReadId| match reads[id].step {
        Step::Variable(variable) => {
            reads[variable].origin == Origin::Parameter && &reads.symbols()[reads[variable].name] == parameter
        }
        _ => false,
    };
    Ok(reads.iter().all(|(id, read)| match read.step {
        Step::Attribute { base, name } if is_keywords(base) => {
            matches!(&reads.symbols()[name], "get" | "pop" | "setdefault")
        }
        _ if is_keywords(id) => {
            read.usage == Usage::Base || analysis.details.memberships.iter().any(|test| test.container == id)
        }
        _ => true,
    }))
}

fn sorted_by_name<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    keywords: &Object<'py>,
) -> PyResult<Object<'py>> {
    let entries = values::view(reader, sink, keywords, View::Dict);
    let mut pairs: Vec<_> = entries.chunks_exact(2).collect();
    pairs.sort_by_cached_key(|pair| text(&pair[0]));
    let sorted = PyDict::new(reader.py);
    for pair in pairs {
        sorted.set_item(&pair[0], &pair[1])?;
    }
    Ok(sorted.into_any())
}
