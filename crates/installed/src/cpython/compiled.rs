//! Whose a compiled class or function is, when its `__module__` does not say.
//!
//! The author of an extension writes that name by hand, and often leaves out the package. The patterns of
//! `regex` say `_regex`, and the module is loaded as `regex._regex`. SciPy's ufuncs say nothing at all.

use livescope_runtime::{class, unless_raised};
use pyo3::prelude::*;
use pyo3::types::PyType;

use livescope_namespace::cpython::{stored_text, text};

use super::Libraries;
use crate::Release;

type Object<'py> = Bound<'py, PyAny>;

impl<'py> Libraries<'_, 'py> {
    /// The one library that has a module of that name, holds the class, or has said how to pickle it.
    pub fn release_of_compiled(&mut self, class: &Bound<'py, PyType>) -> Option<Release> {
        let module = class::module_name(class);
        if class::is_written_in_python(class) || self.namespace_of(&module).is_some() {
            return None;
        }
        let ending = format!(".{module}");
        let mut homes: Vec<_> = self.loaded_modules().filter(|loaded| loaded.ends_with(&ending)).collect();
        if homes.is_empty() {
            homes.extend(class::reducer(class).and_then(|reducer| stored_text(&reducer, "__module__")));
        }
        if homes.is_empty() {
            homes = self.extensions_holding(class, &class::name(class));
        }
        self.common_release(&homes)
    }

    /// The library that holds a compiled object which pickles as the global `name`.
    pub fn release_of_global(&mut self, object: &Object<'py>, name: &str) -> PyResult<Option<Release>> {
        if class::native_base(&class::of(object)).is(object.py().get_type::<PyAny>()) {
            return Ok(None);
        }
        let claimed = unless_raised(object.py(), object.getattr("__module__"))?.as_ref().and_then(text);
        let homes = match claimed.filter(|module| self.holds(module, name, object)) {
            Some(module) => vec![module],
            None => self.extensions_holding(object, name),
        };
        Ok(self.common_release(&homes).filter(|_| !self.wraps_user_code(object)))
    }

    fn loaded_modules(&self) -> impl Iterator<Item = String> {
        self.modules.keys().into_iter().filter_map(|name| text(&name))
    }

    fn global_of(&self, module: &str, name: &str) -> Option<Object<'py>> {
        self.namespace_of(module)?.get_item(name).ok()?
    }

    fn holds(&self, module: &str, name: &str, object: &Object<'py>) -> bool {
        self.global_of(module, name).is_some_and(|found| found.is(object))
    }

    fn extensions_holding(&self, object: &Object<'py>, name: &str) -> Vec<String> {
        let is_extension = |module: &String| {
            let file = self.global_of(module, "__file__").as_ref().and_then(text).unwrap_or_default();
            file.ends_with(".so") || file.ends_with(".pyd")
        };
        self.loaded_modules().filter(|module| self.holds(module, name, object)).filter(is_extension).collect()
    }

    fn common_release(&mut self, modules: &[String]) -> Option<Release> {
        let releases: Vec<_> = modules.iter().map(|it| self.of_name(it)).collect::<Option<_>>()?;
        releases.first().filter(|first| releases.iter().all(|other| other[..] == first[..])).cloned()
    }
}
