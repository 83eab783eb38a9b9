//! What a value holds, when it counts whole. This file sends each value to the one for its kind.
//!
//! | value | what counts | where |
//! | --- | --- | --- |
//! | `1`, `"a"` | itself | [`scalar`] |
//! | one with a hasher | the stand-in | [`hashers`] |
//! | `helper` | its code and attributes | [`function`] |
//! | `Model`, `mymodule` | its members | [`class`] |
//! | `jit(helper)` | the function and the settings | [`wrapper`] |
//! | `[a, b]`, `Model()` | its class, items and attributes | [`object`], as its class's [`layout`] says |
//! | `numpy.ones(3)` | its bytes | [`buffer`] |
//! | a frame, a tensor | the parts that its row names | [`by_row`] |
//! | a logger, a lock | its class | [`output`] |
//! | `Decimal(1)` | what it pickles as | [`pickle`] |

mod attribute_order;
mod buffer;
mod by_row;
mod class;
mod code;
mod compiled;
pub(super) mod function;
mod hashers;
mod inner_pickles;
pub(super) mod layout;
mod memoized;
mod model;
mod object;
mod output;
mod padded;
mod pickle;
pub(super) mod scalar;
mod wrapper;

use livescope_dispatch::cpython::{Cached, Dispatcher, Role};
use livescope_live_values::cpython::Analysis;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule, PyCode, PyFunction, PyModule, PyType};

use super::{Object, Task, Walk, known};
use crate::cpython::classes::{qualname, stored, stored_text};
use crate::cpython::guard::Address;
use crate::digest::Encoder;
use crate::large;
use crate::tag::Tag;
pub(super) use attribute_order::AttributeOrder;

impl<'py> Walk<'_, 'py> {
    pub(crate) fn value_without_hasher(&mut self, value: &Object<'py>) -> PyResult<()> {
        if scalar::is_scalar(value) {
            return self.key.scalar(value);
        }
        if let Some(name) = known::reaches_by_name(value) {
            self.opaque(format!("{name}()"));
        }
        if let Ok(function) = value.cast::<PyFunction>() {
            return self.function(function);
        }
        if self.registered_wrapper(value)? {
            return Ok(());
        }
        if let Ok(class) = value.cast::<PyType>() {
            return self.class(class);
        }
        if let Ok(module) = value.cast::<PyModule>() {
            return self.module(module);
        }
        if let Ok(code) = value.cast::<PyCode>() {
            self.key.tag(Tag::CodeObject);
            return self.put_code(code, &*Analysis::of_bytecode(code)?);
        }
        if let Ok(builtin) = value.cast::<PyCFunction>() {
            return self.builtin(builtin);
        }
        if self.exported_callable(value) {
            return Ok(());
        }
        if let Ok(cached) = value.cast::<Cached>() {
            self.key.field(Tag::Wrapper, b"cached");
            return self.put(cached.get().transform(self.py));
        }
        if let Ok(dispatcher) = value.cast::<Dispatcher>() {
            return self.dispatcher(dispatcher.get());
        }
        if self.wrapper(value)? { Ok(()) } else { self.instance(value) }
    }

    /// Writes a callable that a library offers by name, and says whether it is one.
    fn exported_callable(&mut self, value: &Object<'py>) -> bool {
        let may_be = value.is_callable() && !self.entered.contains_key(&Address::of(value));
        let Some((release, name)) = may_be.then(|| self.libraries.export(value, None)).flatten() else {
            return false;
        };
        self.key.library_name(&release, &name);
        self.key.text(&qualname(&value.get_type()));
        true
    }

    fn dispatcher(&mut self, dispatcher: &Dispatcher) -> PyResult<()> {
        self.key.field(Tag::Wrapper, b"Dispatcher");
        self.put(dispatcher.function(self.py))?;
        self.put(dispatcher.settings(self.py)?.as_any())?;
        // A compiler often keeps counts or caches. If one kernel's guard watched them through a kernel that it
        // calls, it would be stale after each compilation.
        if matches!(self.role, Some(Role::DispatcherTarget | Role::DispatcherArgument)) {
            return Ok(());
        }
        self.put(dispatcher.compiler(self.py))
    }

    fn builtin(&mut self, builtin: &Bound<'py, PyCFunction>) -> PyResult<()> {
        let name = stored_text(builtin, "__name__").unwrap_or_default();
        let module = stored_text(builtin, "__module__").unwrap_or_default();
        if name == "vars" && module == "builtins" {
            self.note_attribute_order_is_read();
        }
        let receiver = stored(builtin, "__self__").filter(|it| {
            !it.is_none() && !it.is_instance_of::<PyModule>() && !it.is_instance_of::<PyCapsule>()
        });
        if let Some(receiver) = receiver {
            if let Some((release, name)) = self.libraries.export(builtin, None) {
                self.key.library_name(&release, &name);
                return Ok(());
            }
            self.key.field(Tag::BuiltinMethod, name.as_bytes());
            return self.put(&receiver);
        }
        let release = self.libraries.of_name(if module.is_empty() { "builtins" } else { &module });
        let name = format!("{module}.{}", stored_text(builtin, "__qualname__").unwrap_or(name));
        if release.is_none() {
            self.opaque(format!("the compiled function {name}"));
        }
        self.key.library_name(&release.unwrap_or_default(), &name);
        Ok(())
    }

    /// Scalars are sorted here, and the graph sorts the rest.
    pub(crate) fn members(&mut self, members: &[Object<'py>]) -> PyResult<()> {
        self.key.forget_order();
        self.key.tag(Tag::Members);
        let (mut scalars, mut encoder) = (Vec::new(), Encoder::default());
        for member in members {
            self.py.check_signals()?;
            if !self.is_inline(member) {
                self.link(Task::Value(member.clone()));
            } else if self.key.is_on() {
                scalar::write(member, &mut encoder)?;
                scalars.push(encoder.finish());
            }
        }
        large::sort_by_key(&mut scalars, |&digest| digest, || self.py.check_signals())?;
        for digest in scalars {
            self.py.check_signals()?;
            self.key.digest(digest);
        }
        Ok(())
    }
}
