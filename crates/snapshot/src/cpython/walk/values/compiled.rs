//! Whose a compiled class is, when its `__module__` does not say.
//!
//! The author of an extension writes that name by hand, and often leaves out the package. The patterns of
//! `regex` say `_regex`, and the module is loaded as `regex._regex`.

use livescope_runtime::class;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::cpython::classes::{stored_text, text};
use crate::cpython::library::Release;
use crate::cpython::walk::Walk;

impl<'py> Walk<'_, 'py> {
    /// The one library that has a module of that name, holds the class, or has said how to pickle it.
    pub(super) fn release_of_compiled(&mut self, class: &Bound<'py, PyType>) -> Option<Release> {
        let (module, name) = (class::module_name(class), class::name(class));
        if class::is_written_in_python(class) || self.libraries.namespace_of(&module).is_some() {
            return None;
        }
        let loaded: Vec<_> = self.libraries.modules.keys().iter().filter_map(|name| text(&name)).collect();
        let (ending, mut homes) = (format!(".{module}"), Vec::new());
        homes.extend(loaded.iter().filter(|loaded| loaded.ends_with(&ending)).cloned());
        if homes.is_empty() {
            homes.extend(self.reducer(class).and_then(|reducer| stored_text(&reducer, "__module__")));
        }
        if homes.is_empty() {
            homes.extend(loaded.into_iter().filter(|loaded| {
                let Some(globals) = self.libraries.namespace_of(loaded) else { return false };
                let entry = |name: &str| globals.get_item(name).ok().flatten();
                let file = || entry("__file__").as_ref().and_then(text).unwrap_or_default();
                entry(&name).is_some_and(|it| it.is(class))
                    && [".so", ".pyd"].iter().any(|it| file().ends_with(it))
            }));
        }
        let releases: Vec<_> =
            homes.iter().map(|home| self.libraries.of_name(home)).collect::<Option<_>>()?;
        releases.first().filter(|first| releases.iter().all(|other| other[..] == first[..])).cloned()
    }
}
