//! The user's code on a library's class or object.
//!
//! ```python
//! pandas.DataFrame.total = lambda self: self.sum().sum()
//! def f(): return FRAME.total()
//! def g(path): return pandas.read_csv(path).total()
//! ```
//!
//! A *patch* is a member of a library's class that is, or holds, the user's code: a replaced method or an
//! accessor. The class counts by name and version, so its patches have to count on their own. All the
//! patches of a class that the walk reaches count, as for `f`. In `g` no frame is in sight. So each
//! [stray name](super::left_out), as `total` is, is also looked up on the classes that the libraries in use offer.

use std::collections::BTreeSet;

use ahash::AHashSet;
use livescope_runtime::{class, descriptor, function, intern};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyType};

use super::values::layout::Contents;
use super::values::scalar;
use super::{Object, PartName, Task, Walk, known};
use crate::DependencyKind;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{stored, stored_text, text};
use crate::cpython::guard::{Address, Probe, instance_dict};

/// How many of a library's wrappers and descriptors may lie around a patch.
const MOST_LAYERS: usize = 4;

#[derive(Default)]
pub(super) struct Patches {
    /// The libraries' modules from which something is used.
    modules: BTreeSet<String>,
    /// The patches that are in the key.
    counted: AHashSet<Address>,
}

impl<'py> Walk<'_, 'py> {
    /// Notes that code uses something of this module, and so may get instances of its package's classes.
    pub(super) fn note_library_module(&mut self, module: &str) {
        if self.visit.coverage == self.coverage
            && module != "builtins"
            && !self.patches.modules.contains(module)
        {
            let package = module.split('.').next().unwrap_or(module);
            self.patches.modules.extend([module.to_owned(), package.to_owned()]);
        }
    }

    /// Counts the patches of a library's class and of its bases.
    pub(super) fn class_patches(&mut self, class: &Bound<'py, PyType>) -> PyResult<()> {
        if class::is_immutable(class) || self.layout(class).contents == Contents::Output {
            return Ok(());
        }
        for base in class::mro(class).iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
            let Some(members) = class::own_members(&base).filter(|_| !class::is_immutable(&base)) else {
                continue;
            };
            // A library may keep a counter on its class, so the guard leaves data alone.
            let (mut data, mut patches) = (Vec::new(), Vec::new());
            for (name, member) in members.copy()? {
                if !Bookkeeping::Class.has(&name) && self.holds_user_code(&member, MOST_LAYERS) {
                    patches.extend(text(&name).map(|name| (name, member)));
                } else if !member.is_callable() && !descriptor::is_descriptor(&member) {
                    data.push(name);
                }
            }
            if self.guard.is_on {
                self.guard.attributes(&base, Bookkeeping::Class, &data);
            }
            patches.sort_by(|(first, _), (second, _)| first.cmp(second));
            for (name, patch) in patches {
                self.depend_on_patch(&base, &name, patch)?;
            }
        }
        Ok(())
    }

    /// Counts the user's functions among the attributes of a library's object, which its pickle may leave out.
    pub(super) fn instance_patches(&mut self, object: &Object<'py>) -> PyResult<()> {
        let Some(attributes) = instance_dict(object) else { return Ok(()) };
        let mut patches: Vec<_> = attributes.copy()?.into_iter().collect();
        patches.retain(|(_, value)| value.is_callable() && self.holds_user_code(value, MOST_LAYERS));
        patches.sort_by_cached_key(|(name, _)| text(name));
        patches.iter().try_for_each(|(name, patch)| self.put_part(PartName::Attribute(name), patch))
    }

    /// Counts the patches that stray names may lead to, as dependencies of the target.
    pub(super) fn count_stray_patches(&mut self) -> PyResult<()> {
        let names: Vec<_> = self.stray_names.all().map(|name| PyString::intern(self.py, name)).collect();
        if names.is_empty() {
            return Ok(());
        }
        self.extend(0);
        for (class, is_extensible) in self.offered_classes() {
            self.py.check_signals()?;
            for name in &names {
                if is_extensible
                    || class::member(&class, name)
                        .is_some_and(|it| descriptor::is_descriptor(&it) || it.is_callable())
                {
                    let member = self.guard.one(&class, Probe::Member(name));
                    let is_new = |member: &Object<'py>| !self.patches.counted.contains(&Address::of(member));
                    if let Some(patch) =
                        member.filter(is_new).filter(|it| self.holds_user_code(it, MOST_LAYERS))
                    {
                        self.depend_on_patch(&class, name.to_str()?, patch)?;
                    }
                }
            }
        }
        self.key.close();
        Ok(())
    }

    /// The classes that can be patched, by name, each with whether users are invited to add to it.
    fn offered_classes(&mut self) -> Vec<(Bound<'py, PyType>, bool)> {
        let mut classes = Vec::new();
        for (module, names) in known::EXTENSIBLE_CLASSES {
            let globals = self.libraries.namespace_of(module);
            let found = names.iter().filter_map(|name| globals.as_ref()?.get_item(name).ok()?);
            classes.extend(found.filter_map(|class| Some((class.cast_into::<PyType>().ok()?, true))));
        }
        for globals in self.patches.modules.iter().filter_map(|module| self.libraries.namespace_of(module)) {
            classes
                .extend(globals.values().iter().filter_map(|class| Some((class.cast_into().ok()?, false))));
        }
        let mut met = AHashSet::new();
        classes.retain(|(class, _)| !class::is_immutable(class) && met.insert(Address::of(class)));
        let mut named: Vec<_> =
            classes.into_iter().map(|it| (class::module_name(&it.0), class::qualname(&it.0), it)).collect();
        named.retain(|(module, name, _)| {
            !known::is_output(module, name) && self.libraries.of_name(module).is_some()
        });
        named.sort_by(|first, second| (&first.0, &first.1).cmp(&(&second.0, &second.1)));
        named.into_iter().map(|(_, _, class)| class).collect()
    }

    fn depend_on_patch(
        &mut self,
        class: &Bound<'py, PyType>,
        name: &str,
        patch: Object<'py>,
    ) -> PyResult<()> {
        if self.visit.coverage == self.coverage {
            self.patches.counted.insert(Address::of(&patch));
        }
        let listed = format!("{}.{name}", class::name(class));
        if self.options.ignore.iter().any(|ignored| ignored.to_string() == listed) {
            return Ok(());
        }
        self.depend_as_value(listed, DependencyKind::Member, Task::Value(patch))
    }

    /// Whether it is the user's function, class or instance, or a library's wrapper or descriptor around one.
    fn holds_user_code(&mut self, value: &Object<'py>, layers: usize) -> bool {
        if scalar::is_scalar(value) || layers == 0 {
            return false;
        }
        let mut inner = Vec::new();
        if let Ok(function) = value.cast::<PyFunction>() {
            if self.libraries.of_function(function).is_none() {
                return !self.is_generated(function);
            }
            let cells = function::closure(function).map_or(0, |cells| cells.len());
            inner.extend((0..cells).filter_map(|index| function::cell_contents(function, index)));
            inner.retain(|it| it.is_instance_of::<PyFunction>());
        } else if let Ok(class) = value.cast::<PyType>() {
            return class::is_written_in_python(class)
                && self.libraries.of_name(&class::module_name(class)).is_none();
        } else {
            let layout = self.layout(&class::of(value));
            if !layout.is_library && class::is_written_in_python(&layout.class) {
                let module = class::module_name(&layout.class);
                if known::makes_mocks(&module) || self.libraries.of_name(&module).is_none() {
                    return true;
                }
            }
            if let Contents::Fields(names) | Contents::Wrapper(names @ [_, ..]) = layout.contents {
                inner.extend(names.first().and_then(|name| stored(value, name)));
            } else if value.is_callable() || descriptor::is_descriptor(value) {
                inner.extend(instance_dict(value).iter().flat_map(PyDictMethods::values));
                inner.retain(|it| it.is_callable());
            }
        }
        inner.iter().any(|it| self.holds_user_code(it, layers - 1))
    }

    /// Whether a library made the function from text, as `namedtuple` and attrs make their methods.
    fn is_generated(&mut self, function: &Bound<'py, PyFunction>) -> bool {
        let globals = function::globals(function);
        let home = globals.get_item(intern!(self.py, "__name__")).ok().as_ref().and_then(text);
        let is_in_module =
            home.and_then(|name| self.libraries.namespace_of(&name)).is_some_and(|it| it.is(&globals));
        let file =
            function::code(function).and_then(|code| code.file_name()).ok().and_then(|file| text(&file));
        !is_in_module
            && file.is_some_and(|file| file.starts_with('<'))
            && (stored_text(function, "__name__").is_some_and(|name| name.starts_with("__"))
                || stored_text(function, "__module__")
                    .is_some_and(|module| self.libraries.of_name(&module).is_some()))
    }
}
