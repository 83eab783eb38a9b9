//! Which of the user's functions and classes may come into the hands of code that the walk does not enter.
//!
//! ```python
//! def f(x): return helper(x)              # only called, so its docstring cannot matter
//! def g(): return inspect.getdoc(helper)  # exposed, so it is keyed with all that it has
//! ```
//!
//! A value is *exposed* if code does anything with it but call it or read its attributes. So is all that it holds,
//! but not what its functions read: their own code says what it does with that.

use ahash::AHashMap;
use livescope_digest::NodeId;
use livescope_namespace::cpython::stored;
use livescope_rules::generated;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, dict, function};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyType};

use super::omitted::Names;
use crate::cpython::Object;
use crate::cpython::names::BytecodeAnalysis;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};

#[derive(Default)]
pub(crate) struct Exposure {
    /// Nodes whose parts have not been marked yet.
    roots: Vec<NodeId>,
    /// Dependencies whose value's parts are exposed, and its class is not.
    opened: Vec<NodeId>,
    /// The user's classes, and callable instances. Code that runs as their methods reads them by stray names.
    holders: Vec<NodeId>,
    /// For the node of a function's code, those of its annotations.
    annotations: AHashMap<NodeId, Vec<NodeId>>,
    is_exposed: Vec<bool>,
}

impl Exposure {
    pub fn expose(&mut self, node: Option<NodeId>) {
        self.roots.extend(node);
    }

    /// For a value of which code calls a method, which may return anything that it holds.
    pub fn expose_contents(&mut self, dependency: Option<NodeId>) {
        self.opened.extend(dependency);
    }

    pub fn note_holder(&mut self, holder: NodeId) {
        self.holders.push(holder);
    }

    pub fn note_annotation(&mut self, owner: NodeId, annotation: Option<NodeId>) {
        self.annotations.entry(owner).or_default().extend(annotation);
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.is_exposed.get(node as usize).is_some_and(|&is_exposed| is_exposed)
    }
}

/// Marks all that the exposed nodes hold.
pub(super) fn spread(sink: &mut Sink<'_, '_>, stray_names: &Names, handed_on: &Names) {
    let Exposure { mut roots, opened, holders, mut annotations, mut is_exposed } =
        std::mem::take(&mut sink.deferred.exposure);
    for holder in holders.iter().filter_map(|&holder| sink.tasks.value(holder)) {
        let held = handed_on_by(holder, stray_names, handed_on);
        roots.extend(held.iter().filter_map(|it| sink.tasks.node_of_value(it)));
    }
    is_exposed.resize(sink.tasks.len(), false);
    for dependency in opened {
        let value = sink.graph.edges(dependency)[0];
        if sink.tasks.get(value).is_some_and(|task| task.value().is_some() && task.definition().is_none()) {
            // The first edge leads to the class.
            roots.extend(sink.graph.edges(value).iter().skip(1));
        }
    }
    while let Some(node) = roots.pop() {
        if matches!(sink.tasks.get(node), Some(Task::Code(..))) {
            roots.extend(annotations.remove(&node).unwrap_or_default());
        } else if !std::mem::replace(&mut is_exposed[node as usize], true) {
            roots.extend(sink.graph.edges(node));
        }
    }
    sink.deferred.exposure = Exposure { holders, annotations, is_exposed, ..Exposure::default() };
}

/// The attributes that methods may hand on, and the arguments that a `partial` passes.
fn handed_on_by<'py>(holder: &Object<'py>, stray_names: &Names, handed_on: &Names) -> Vec<Object<'py>> {
    let mut found = Vec::new();
    let own = holder.cast::<PyType>().map_or_else(|_| instance_dict(holder), class::own_members);
    for (name, value) in own.iter().flat_map(dict::entries) {
        let is_method = value.is_callable() || livescope_runtime::descriptor::is_descriptor(&value);
        let names = if is_method { handed_on } else { stray_names };
        if name.extract::<&str>().is_ok_and(|name| names.contains(name)) {
            found.push(value);
        }
    }
    if !holder.is_instance_of::<PyType>() {
        found.extend(
            stored(holder, "args").and_then(|it| it.cast_into::<PyTuple>().ok()).into_iter().flatten(),
        );
        let keywords = stored(holder, "keywords").and_then(|it| it.cast_into::<PyDict>().ok());
        found.extend(keywords.iter().flat_map(dict::entries).map(|(_, value)| value));
    }
    found
}

/// Whether a method of the user's does more with `self` than use its attributes.
pub(crate) fn hands_on_its_instances<'py>(
    reader: &mut Reader<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<bool> {
    for base in class::mro(class).iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
        let members = class::own_members(&base).filter(|_| reader.libraries.of_class(&base).is_none());
        for method in members.iter().flat_map(PyDictMethods::values).filter_map(method_of) {
            let code = function::code(&method)?;
            // What `dataclass` and the like generate compares and copies, and hands nothing to a library.
            let is_generated = generated::is_record_method(&code)?;
            let first = code.parameters().positional.first().map(ToString::to_string);
            if let Some(first) = first.filter(|_| !is_generated)
                && BytecodeAnalysis::of(code.object())?.hands_on_parameter(&first)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The function of a member that is given the instance or the class.
fn method_of(member: Object<'_>) -> Option<Bound<'_, PyFunction>> {
    let inner = match &*class::name(&member.get_type()) {
        "classmethod" => stored(&member, "__func__")?,
        "property" => stored(&member, "fget")?,
        "cached_property" => stored(&member, "func")?,
        _ => member,
    };
    inner.cast_into().ok()
}
