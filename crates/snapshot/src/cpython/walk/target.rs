//! Where a walk starts.

use livescope_dispatch::cpython::Role;
use livescope_inspect_compat::cpython::{Callee, Layer, LayerKind, peel};
use livescope_qual_names::QualName;
use livescope_runtime::{class, function, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyType};

use super::{Object, Task, Walk, report};
use crate::DependencyKind;
use crate::cpython::classes::{qualname, stored, stored_text, text};
use crate::cpython::guard::{Address, Probe};
use crate::tag::Tag;

/// `Callee` refuses a cycle of wrappers, but user code may make one afterwards.
const MOST_LAYERS: usize = 10_000;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn target(&mut self, target: &Object<'py>) -> PyResult<()> {
        let function = match target.cast::<PyType>() {
            Ok(class) => {
                self.notes.target = (qualname(class), report::show(class)?);
                for member in class::own_members(class).iter().flat_map(PyDictMethods::values) {
                    self.enter_layers(&stored(&member, "fget").unwrap_or(member))?;
                }
                None
            }
            Err(_) => {
                let function = match Callee::of(target, true) {
                    Ok(callee) => callee.function,
                    Err(error)
                        if error.is_instance_of::<PyTypeError>(self.py)
                            && self.role != Some(Role::CachedTarget) =>
                    {
                        return self.plain_value(target);
                    }
                    Err(error) => return Err(error),
                };
                self.notes.target =
                    (stored_text(&function, "__qualname__").unwrap_or_default(), report::show(&function)?);
                Some(function)
            }
        };
        self.enter_layers(target)?;
        self.key.tag(Tag::Target);
        let (callable, receiver) = match peel(target)? {
            Some(Layer { inner, kind: LayerKind::Method { receiver }, .. }) => (inner, Some(receiver)),
            Some(Layer { inner, kind: LayerKind::Instance { receiver: Some(receiver) }, .. })
                if receiver.is(target) && self.is_call_of(target, &inner) =>
            {
                (inner, Some(receiver))
            }
            _ => (target.clone(), None),
        };
        match callable.cast::<PyFunction>() {
            Ok(function) if self.is_entered(function) => {
                // A library's object may do its work in other methods, as a kernel that is launched does.
                if receiver.as_ref().is_some_and(|receiver| receiver.is(target))
                    && self.libraries.of_function(function).is_some()
                {
                    self.link(Task::Value(target.clone()));
                }
                self.link(Task::Code(function.clone(), receiver));
            }
            _ => {
                self.link(Task::Value(callable));
                if let Some(receiver) = receiver {
                    self.begin_definition(self.notes.target.0.clone());
                    self.depend("self".into(), DependencyKind::Parameter, Task::Value(receiver))?;
                }
            }
        }
        self.arguments(function.as_ref())
    }

    /// A target with no Python function behind it counts as it would if code read it whole.
    fn plain_value(&mut self, target: &Object<'py>) -> PyResult<()> {
        let module_name = target.cast::<PyModule>().ok().and_then(|module| stored_text(module, "__name__"));
        self.notes.target =
            (module_name.unwrap_or_else(|| qualname(&target.get_type())), report::show(target)?);
        self.key.tag(Tag::Target);
        self.link(Task::Value(target.clone()));
        self.arguments(None)
    }

    fn is_entered(&mut self, function: &Bound<'py, PyFunction>) -> bool {
        self.entered.contains_key(&Address::of(function)) || self.libraries.of_function(function).is_none()
    }

    fn is_call_of(&mut self, instance: &Object<'py>, function: &Object<'py>) -> bool {
        let class = self.guard.one(instance, Probe::Class);
        let call =
            class.and_then(|class| self.guard.one(&class, Probe::Member(intern!(self.py, "__call__"))));
        function.is_instance_of::<PyFunction>() && call.is_some_and(|call| call.is(function))
    }

    /// A library's decorator around the user's function stays a library's: only its settings count.
    fn enter_layers(&mut self, outermost: &Object<'py>) -> PyResult<()> {
        // A library's function that is only passed along counts by name, as it would if code read it.
        if matches!(self.role, Some(Role::CachedArgument | Role::DispatcherArgument)) {
            return Ok(());
        }
        let mut layers = vec![outermost.clone()];
        while let Some(layer) = peel(&layers[layers.len() - 1])?.filter(|_| layers.len() <= MOST_LAYERS) {
            layers.push(layer.inner);
        }
        let is_users = layers
            .iter()
            .filter_map(|layer| layer.cast().ok())
            .any(|function| self.libraries.of_function(function).is_none());
        if !is_users {
            self.entered.extend(layers.into_iter().map(|layer| (Address::of(&layer), layer)));
        }
        Ok(())
    }

    fn arguments(&mut self, function: Option<&Bound<'py, PyFunction>>) -> PyResult<()> {
        let py = self.py;
        if self.options.args.is_empty() {
            return Ok(());
        }
        let name = self.notes.target.0.clone();
        let code = function.map(function::code).transpose()?;
        let mut args = Vec::new();
        for (given, value) in &self.options.args {
            let given = text(given.bind(py)).unwrap_or_default();
            let parameter = code.as_ref().and_then(|code| Some(code.parameters().find(&given)?.to_string()));
            let parameter = parameter
                .ok_or_else(|| PyTypeError::new_err(format!("'{given}' is not a parameter of {name}")))?;
            if !self.is_ignored(&QualName::symbol(&given)) {
                args.push((parameter, value));
            }
        }
        args.sort_by(|(first, _), (second, _)| first.cmp(second));
        self.begin_definition(name);
        for (parameter, value) in args {
            let (name, value) = (QualName::symbol(&parameter), value.bind(py));
            if !self.is_ignored(&name) {
                self.ignore_attributes_of(&name, value);
                self.depend(parameter, DependencyKind::Parameter, Task::Value(value.clone()))?;
            }
        }
        Ok(())
    }
}
