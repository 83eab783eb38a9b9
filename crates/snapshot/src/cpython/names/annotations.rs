//! Annotations, and the names inside those that are strings.

use ahash::AHashSet;
use livescope_guard::{Probe, View};
use livescope_live_values::cpython::is_lost_variable;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::text;
use livescope_qual_names::QualName;
use livescope_runtime::class::{module_name, own_members, qualname};
use livescope_runtime::{Address, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyString, PyTuple, PyType};

use super::lookup::{self, Found};
use super::{Scope, reads};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};
use crate::cpython::values::view;

pub(crate) fn of_class<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<()> {
    let (py, Some(members)) = (reader.py, own_members(class)) else { return Ok(()) };
    let getter = own_members(&py.get_type::<PyType>()).and_then(|it| it.get_item("__annotations__").ok()?);
    // From 3.14 they are computed on demand. Before, asking would add an empty dictionary to the class.
    let computed =
        getter.filter(|_| cfg!(Py_3_14)).and_then(|getter| Probe::Field(getter.as_borrowed()).read(class));
    let [own, ..] = ["__annotations__", "__annotations_cache__", "__annotate_func__"].map(|name| {
        let name = reader.identifier(name);
        reader.one(&members, Probe::Filled(&name))
    });
    let found = own.or(computed);
    if found.is_none() && cfg!(not(Py_3_14)) {
        return Ok(());
    }
    let namespace = |module| reader.libraries.namespace_of(module).unwrap_or_else(|| PyDict::new(py));
    let (globals, builtins) = (namespace(&module_name(class)), namespace("builtins").into_any());
    let scope = Scope {
        globals,
        builtins,
        function: None,
        free_variables: Vec::new(),
        first: None,
        is_describer: false,
    };
    annotations(reader, sink, class, found, &scope)
}

/// `annotations` is `None` if computing them fails, as a forward reference makes it do.
pub(super) fn annotations<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    owner: &Object<'py>,
    annotations: Option<Object<'py>>,
    scope: &Scope<'py>,
) -> PyResult<()> {
    let annotations = match annotations {
        Some(annotations) => Some(annotations),
        None => unless_raised(reader.py, as_strings(owner))?,
    };
    let Some(annotations) = annotations.filter(|it| it.is_instance_of::<PyDict>()) else { return Ok(()) };
    let mut names = Vec::new();
    for pair in view(reader, sink, &annotations, View::Dict).chunks_exact(2) {
        let (name, annotated) = (text(&pair[0]).unwrap_or_default(), sink.node());
        let node = sink.depend(name, DependencyKind::Annotation, Task::Value(pair[1].clone()))?;
        sink.deferred.exposure.note_annotation(annotated, node);
        names.extend(strings_in(&pair[1])?.iter().flat_map(|text| dotted_names(text)));
    }
    let mut known = AHashSet::new();
    for name in names.into_iter().filter(|name| known.insert(name.clone())) {
        depend_on_name(reader, sink, &name, scope)?;
    }
    Ok(())
}

fn depend_on_name<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    dotted: &str,
    scope: &Scope<'py>,
) -> PyResult<()> {
    let mut parts = dotted.split('.');
    let root = parts.next().unwrap_or_default();
    let (mut name, identifier) = (QualName::symbol(root), PyString::intern(reader.py, root));
    if reader.ignore.has(&parts.clone().fold(name.clone(), QualName::attribute)) {
        return Ok(());
    }
    if let Some(function) = scope.function.as_ref().filter(|_| scope.cell(&identifier).is_none())
        && is_lost_variable(function, &identifier)?
    {
        sink.cannot_see(Opaque::new(format!(
            "{root}, a variable of the enclosing function that only an annotation names"
        )));
    }
    let (mut found, kind) = lookup::variable(reader, sink, &identifier, scope, true)?;
    for part in parts {
        let Found::Value(base) = &found else { break };
        match lookup::attribute(reader, sink, base, &PyString::intern(reader.py, part))? {
            Found::NeedsWholeBase => break,
            next => (found, name) = (next, name.attribute(part)),
        }
    }
    reads::depend(reader, sink, &name, kind, &found, scope).map(drop)
}

fn as_strings<'py>(owner: &Object<'py>) -> PyResult<Object<'py>> {
    let library = owner.py().import("annotationlib")?;
    let format = [("format", library.getattr("Format")?.getattr("STRING")?)].into_py_dict(owner.py())?;
    library.call_method("get_annotations", (owner,), Some(&format))
}

/// The annotation if it is a string, and those in `list["A"]` or `Optional["A"]`.
fn strings_in(annotation: &Object<'_>) -> PyResult<Vec<String>> {
    let (mut strings, mut waiting, mut known) = (Vec::new(), vec![annotation.clone()], AHashSet::new());
    let mut held = Vec::new();
    while let Some(part) = waiting.pop() {
        if !known.insert(Address::of(&part)) {
            continue;
        }
        let class = part.get_type();
        if let Some(text) = text(&part) {
            strings.push(text);
        } else if let Ok(parts) = part.cast::<PyTuple>() {
            waiting.extend(parts);
        } else if let Ok(parts) = part.cast::<PyList>() {
            waiting.extend(parts);
        } else if matches!(&*module_name(&class), "typing" | "types" | "annotationlib" | "collections.abc")
            && qualname(&class) != "_LiteralGenericAlias"
        {
            let field = if qualname(&class) == "ForwardRef" { "__forward_arg__" } else { "__args__" };
            waiting.extend(unless_raised(part.py(), part.getattr(field))?);
        }
        held.push(part);
    }
    Ok(strings)
}

/// Every run of identifiers and dots. The text need not be an expression, and a word too many is harmless.
fn dotted_names(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.'))
        .filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        .filter(|word| !matches!(*word, "None" | "True" | "False"))
        .map(|word| word.trim_end_matches('.').to_owned())
}
