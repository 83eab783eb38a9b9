//! Deciding what kind of thing a value is.

use livescope_inspect_compat::cpython::{LayerKind, describer_of, peel};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule, PyCode, PyFunction, PyModule, PyType};

use super::layout::Core;
use super::{Object, Task, Walk, code, scalar};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::cached::transform_of;
use crate::cpython::classes::{qualname, stored, stored_text};
use crate::cpython::guard::{Address, Probe};
use crate::digest::Encoder;

impl<'py> Walk<'_, 'py> {
    pub(super) fn hasher_for(&self, value: &Object<'py>) -> Option<Object<'py>> {
        let hashers = &self.options.hashers;
        (!hashers.is_empty()).then_some(())?;
        let bases = value.get_type().mro();
        let (_, hasher) = bases.iter().find_map(|base| hashers.iter().find(|(class, _)| base.is(class)))?;
        Some(hasher.bind(self.py).clone())
    }

    pub(super) fn value(&mut self, value: &Object<'py>) -> PyResult<()> {
        let Some(hasher) = self.hasher_for(value) else { return self.unhashed(value) };
        self.watch_through(&hasher, value);
        if !self.here.is_hidden {
            self.out.field(b'H', qualname(&value.get_type()).as_bytes());
            self.descend_into_stand_in()?;
            self.link(Task::StandIn(hasher.call1((value,))?));
        }
        Ok(())
    }

    /// The guard may not call `describer`, so it watches what that reads of the object.
    fn watch_through(&mut self, describer: &Object<'py>, object: &Object<'py>) {
        self.seen.one(object, Probe::Class);
        let task = match describer.cast::<PyFunction>() {
            Ok(function) if self.libraries.of_function(function).is_none() => {
                Task::Describer(function.clone(), object.clone())
            }
            _ => Task::State(object.clone()),
        };
        self.watch(task);
    }

    pub(super) fn unhashed(&mut self, value: &Object<'py>) -> PyResult<()> {
        if scalar::is_scalar(value) {
            return if self.here.is_hidden { Ok(()) } else { scalar::write(value, &mut self.out) };
        }
        if let Some(name) = self.reaches_by_name(value) {
            self.opaque(format!("{name}()"));
        }
        if let Ok(function) = value.cast::<PyFunction>() {
            return self.function(function);
        }
        if let Ok(class) = value.cast::<PyType>() {
            return self.class(class);
        }
        if let Ok(module) = value.cast::<PyModule>() {
            return self.module(module);
        }
        if let Ok(code) = value.cast::<PyCode>() {
            self.out.field(b'K', &[]);
            self.out.digest(code::bytecode_digest(code)?);
            return Ok(());
        }
        if let Ok(builtin) = value.cast::<PyCFunction>() {
            return self.builtin(builtin);
        }
        if value.is_callable()
            && !self.entered.contains(&Address::of(value))
            && let Some((release, name)) = self.libraries.export(value, None)
        {
            self.named(&release, &name);
            self.out.text(&qualname(&value.get_type()));
            return Ok(());
        }
        if let Some(transform) = transform_of(value) {
            self.out.field(b'W', b"cached");
            return self.put(&transform);
        }
        if self.wrapper(value)? { Ok(()) } else { self.content(value) }
    }

    /// The function's name, if it is a standard one that reaches whatever a string names.
    pub(super) fn reaches_by_name(&self, value: &Object<'py>) -> Option<String> {
        (value.is_instance_of::<PyFunction>() || value.is_instance_of::<PyCFunction>()).then_some(())?;
        let name = stored_text(value, "__name__")?;
        let modules: &[&str] = match &*name {
            "eval" | "exec" | "globals" => &["builtins"],
            "__import__" => &["builtins", "_frozen_importlib", "importlib._bootstrap"],
            "import_module" => &["importlib"],
            _ => return None,
        };
        modules.contains(&&*stored_text(value, "__module__")?).then_some(name)
    }

    fn builtin(&mut self, builtin: &Bound<'py, PyCFunction>) -> PyResult<()> {
        let name = stored_text(builtin, "__name__").unwrap_or_default();
        let module = stored_text(builtin, "__module__").unwrap_or_default();
        let receiver = stored(builtin, "__self__").filter(|it| {
            !it.is_none() && !it.is_instance_of::<PyModule>() && !it.is_instance_of::<PyCapsule>()
        });
        if let Some(receiver) = receiver {
            if let Some((release, name)) = self.libraries.export(builtin, None) {
                self.named(&release, &name);
                return Ok(());
            }
            self.out.field(b'B', name.as_bytes());
            return self.put(&receiver);
        }
        let release = self.libraries.of_name(if module.is_empty() { "builtins" } else { &module });
        let name = format!("{module}.{}", stored_text(builtin, "__qualname__").unwrap_or(name));
        if release.is_none() {
            self.opaque(format!("the compiled function {name}"));
        }
        self.named(&release.unwrap_or_default(), &name);
        Ok(())
    }

    /// Writes an object that stands for a function, and says whether it is one.
    fn wrapper(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let describer = describer_of(object);
        let layout = self.layout(&object.get_type());
        if describer.is_none() && !matches!(layout.core, Core::Nothing | Core::Foreign) {
            return Ok(false);
        }
        let Some(layer) = peel(object)?.filter(|layer| layer.kind.is_wrapper()) else { return Ok(false) };
        self.out.field(b'W', &[]);
        self.descend_into_stand_in()?;
        self.put(&layer.inner)?;
        if let (LayerKind::Registered { settings }, Some(describer)) = (&layer.kind, describer) {
            // Its methods manage the function: they are no part of it.
            let release = self.libraries.of_class(&layout.class).unwrap_or_default();
            self.named(&release, &qualname(&layout.class));
            self.watch_through(&describer, object);
            return self.put(settings).map(|()| true);
        }
        self.class_of(object);
        let is_declared = matches!(layer.kind, LayerKind::Decorator { .. });
        if !is_declared {
            self.opaque(format!("the settings of a {} wrapper", qualname(&layout.class)));
        }
        // A library's wrapper keeps its compiled code and statistics among its attributes.
        if is_declared || !layout.is_library {
            self.attributes(object, &layout, Bookkeeping::Wrapper)?;
        } else {
            self.field(object, "__wrapped__");
        }
        Ok(true)
    }

    /// Scalars are sorted here, and the graph sorts the rest.
    pub(super) fn members(&mut self, members: &[Object<'py>]) -> PyResult<()> {
        self.graph.node_mut(self.here.node).is_unordered = true;
        self.out.field(b'S', &[]);
        let (mut scalars, mut encoder) = (Vec::new(), Encoder::default());
        for member in members {
            if !scalar::is_small(member) || self.hasher_for(member).is_some() {
                self.link(Task::Value(member.clone()));
            } else if !self.here.is_hidden {
                scalar::write(member, &mut encoder)?;
                scalars.push(encoder.finish());
            }
        }
        scalars.sort_unstable();
        scalars.into_iter().for_each(|digest| self.out.digest(digest));
        Ok(())
    }
}
