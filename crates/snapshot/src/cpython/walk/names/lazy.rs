//! Modules that are loaded on first use. The walk loads them, since the code that it covers would.

use livescope_runtime::intern;
use livescope_runtime::module::is_lazy_import;
use pyo3::prelude::*;
use pyo3::types::PyModule;

use crate::cpython::classes::{module_name, qualname, text};
use crate::cpython::guard::instance_dict;
use crate::cpython::unless_raised;
use crate::cpython::walk::{Object, Walk};

impl<'py> Walk<'_, 'py> {
    /// The value itself, or what it loads if `lazy import` bound it. `None` if that fails.
    pub(crate) fn load_if_lazy(&mut self, value: Object<'py>) -> PyResult<Option<Object<'py>>> {
        if is_lazy_import(&value) {
            self.importing(|| value.call_method0("resolve"))
        } else {
            Ok(Some(value))
        }
    }

    /// Runs a module that `importlib.util.LazyLoader` has put off.
    pub(crate) fn load_lazy_module(&mut self, value: &Object<'py>) -> PyResult<()> {
        let is_waiting = || {
            let class = value.get_type();
            value.is_instance_of::<PyModule>()
                && !value.is_exact_instance_of::<PyModule>()
                && qualname(&class) == "_LazyModule"
                && module_name(&class) == "importlib.util"
        };
        if is_waiting() {
            let loaded = unless_raised(self.py, value.getattr(intern!(self.py, "__dict__")))?;
            self.has_imported |= !is_waiting();
            if loaded.is_none() {
                self.opaque("a lazy module that fails to load");
            }
        }
        Ok(())
    }

    /// After `lazy import pkg.sub`, nothing in `pkg` stands for `sub`. This loads the one that is named, or all.
    pub(crate) fn load_lazy_submodules(
        &mut self,
        module: &Object<'py>,
        only: Option<&Object<'py>>,
    ) -> PyResult<()> {
        let py = self.py;
        let Some(globals) = instance_dict(module).filter(|_| cfg!(Py_3_15)) else { return Ok(()) };
        let (Some(package), Some(sys)) =
            (globals.get_item(intern!(py, "__name__"))?, self.libraries.namespace_of("sys"))
        else {
            return Ok(());
        };
        let Some(waiting) =
            sys.get_item("lazy_modules")?.filter(|_| globals.contains("__path__").unwrap_or(false))
        else {
            return Ok(());
        };
        let prefix = format!("{}.", text(&package).unwrap_or_default());
        let waiting = waiting.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        let mut children: Vec<String> = waiting
            .iter()
            .filter_map(|name| Some(text(name)?.strip_prefix(&prefix)?.split('.').next()?.to_owned()))
            .filter(|child| only.is_none_or(|only| text(only).as_ref() == Some(child)))
            .collect();
        children.sort_unstable();
        children.dedup();
        for child in children {
            if !globals.contains(&child)? && self.importing(|| module.getattr(&*child))?.is_none() {
                self.unwatched(format!("whether {prefix}{child} can be imported later"));
            }
        }
        Ok(())
    }
}
