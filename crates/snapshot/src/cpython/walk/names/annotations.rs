//! Annotations, and the names inside those that are strings.

use ahash::AHashSet;
use livescope_qual_names::QualName;
use livescope_runtime::class::own_members;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyString, PyTuple, PyType};

use super::CodeContext;
use super::lookup::LookedUp;
use crate::DependencyKind;
use crate::cpython::classes::{module_name, qualname, text};
use crate::cpython::guard::{Address, Probe, View};
use crate::cpython::unless_raised;
use crate::cpython::walk::{Object, Task, Walk};

impl<'py> Walk<'_, 'py> {
    pub(crate) fn class_annotations(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        let Some(members) = own_members(class) else { return Ok(()) };
        let getter =
            own_members(&self.py.get_type::<PyType>()).and_then(|it| it.get_item("__annotations__").ok()?);
        // From 3.14 they are computed on demand. Before, asking would add an empty dictionary to the class.
        let computed = getter
            .filter(|_| cfg!(Py_3_14))
            .and_then(|getter| Probe::Field(getter.as_borrowed()).read(class));
        let [own, ..] = ["__annotations__", "__annotations_cache__", "__annotate_func__"].map(|name| {
            let name = self.identifier(name);
            self.guard.one(&members, Probe::Filled(&name))
        });
        let annotations = own.or(computed);
        if annotations.is_none() && cfg!(not(Py_3_14)) {
            return Ok(());
        }
        let namespace = |module| self.libraries.namespace_of(module).unwrap_or_else(|| PyDict::new(self.py));
        let (globals, builtins) = (namespace(&module_name(class)), namespace("builtins").into_any());
        let context = CodeContext {
            globals,
            builtins,
            owner: class.clone().into_any(),
            cells: Default::default(),
            first: None,
            is_describer: false,
        };
        self.annotations(class, annotations, &context)
    }

    /// `annotations` is `None` if computing them fails, as a forward reference makes it do.
    pub(crate) fn annotations(
        &mut self,
        owner: &Object<'py>,
        annotations: Option<Object<'py>>,
        context: &CodeContext<'py>,
    ) -> PyResult<()> {
        let annotations = match annotations {
            Some(annotations) => Some(annotations),
            None => unless_raised(self.py, as_strings(owner))?,
        };
        let Some(annotations) = annotations.filter(|it| it.is_instance_of::<PyDict>()) else { return Ok(()) };
        let mut names = Vec::new();
        for pair in self.view(&annotations, View::Dict).chunks_exact(2) {
            let name = text(&pair[0]).unwrap_or_default();
            self.depend(name, DependencyKind::Annotation, Task::Value(pair[1].clone()))?;
            strings_in(&pair[1]).iter().for_each(|text| names.extend(dotted_names(text)));
        }
        let mut known = AHashSet::new();
        for name in names.into_iter().filter(|name| known.insert(name.clone())) {
            self.name_in_string(&name, context)?;
        }
        Ok(())
    }

    fn name_in_string(&mut self, dotted: &str, context: &CodeContext<'py>) -> PyResult<()> {
        let mut parts = dotted.split('.');
        let root = parts.next().unwrap_or_default();
        let mut name = QualName::symbol(root);
        if self.is_ignored(&parts.clone().fold(name.clone(), QualName::attribute)) {
            return Ok(());
        }
        let (mut found, kind) = self.variable(&PyString::intern(self.py, root), context, true)?;
        for part in parts {
            let LookedUp::Value(base) = &found else { break };
            match self.attribute(base, &PyString::intern(self.py, part))? {
                LookedUp::NeedsWhole => break,
                next => (found, name) = (next, name.attribute(part)),
            }
        }
        self.depend_on_found(&name, kind, &found, context)
    }
}

fn as_strings<'py>(owner: &Object<'py>) -> PyResult<Object<'py>> {
    let library = owner.py().import("annotationlib")?;
    let format = [("format", library.getattr("Format")?.getattr("STRING")?)].into_py_dict(owner.py())?;
    library.call_method("get_annotations", (owner,), Some(&format))
}

/// The annotation if it is a string, and those in `list["A"]` or `Optional["A"]`.
fn strings_in(annotation: &Object<'_>) -> Vec<String> {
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
            let field = |name| part.getattr(name).ok();
            waiting.extend(if qualname(&class) == "ForwardRef" {
                field("__forward_arg__")
            } else {
                field("__args__")
            });
        }
        held.push(part);
    }
    strings
}

/// Every run of identifiers and dots. The text need not be an expression, and a word too many is harmless.
fn dotted_names(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.'))
        .filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        .filter(|word| !matches!(*word, "None" | "True" | "False"))
        .map(|word| word.trim_end_matches('.').to_owned())
}
