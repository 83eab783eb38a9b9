//! Modules that are loaded on first use. The walk loads them, since the code that it covers would.

use livescope_namespace::cpython::text;
use livescope_runtime::module::is_lazy_import;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, intern, unless_raised};
use pyo3::prelude::*;

use super::imports::note_failed_import;
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::reader::{Reader, module_name_in};
use crate::cpython::sink::Sink;

/// The value itself, or what it loads if `lazy import` bound it. `None` if that fails.
pub(crate) fn load_if_lazy<'py>(
    reader: &mut Reader<'_, 'py>,
    value: Object<'py>,
) -> PyResult<Option<Object<'py>>> {
    if is_lazy_import(&value) { reader.importing(|| value.call_method0("resolve")) } else { Ok(Some(value)) }
}

/// Runs a module that `importlib.util.LazyLoader` has put off.
pub(crate) fn load_module<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    value: &Object<'py>,
) -> PyResult<()> {
    let is_waiting = || {
        let class = value.get_type();
        value.is_instance_of::<PyModule>()
            && !value.is_exact_instance_of::<PyModule>()
            && class::qualname(&class) == "_LazyModule"
            && class::module_name(&class) == "importlib.util"
    };
    if is_waiting() {
        let loaded = unless_raised(reader.py, value.getattr(intern!(reader.py, "__dict__")))?;
        reader.has_imported |= !is_waiting();
        if loaded.is_none() {
            sink.cannot_see(Opaque::new("a lazy module that fails to load"));
        }
    }
    Ok(())
}

/// After `lazy import pkg.sub`, nothing in `pkg` stands for `sub`. This loads the one that is named, or all.
pub(crate) fn load_submodules<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &Object<'py>,
    only: Option<&Object<'py>>,
) -> PyResult<()> {
    if cfg!(not(Py_3_15)) {
        return Ok(());
    }
    let (Some(globals), Some(sys)) = (instance_dict(module), reader.libraries.namespace_of("sys")) else {
        return Ok(());
    };
    let (Some(waiting), true) = (sys.get_item("lazy_modules")?, globals.contains("__path__")?) else {
        return Ok(());
    };
    let prefix = format!("{}.", module_name_in(&globals));
    let waiting = waiting.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    let mut children: Vec<String> = waiting
        .iter()
        .filter_map(|name| Some(text(name)?.strip_prefix(&prefix)?.split('.').next()?.to_owned()))
        .filter(|child| only.is_none_or(|only| text(only).as_ref() == Some(child)))
        .collect();
    children.sort_unstable();
    children.dedup();
    for child in children {
        if !globals.contains(&child)? && reader.importing(|| module.getattr(&*child))?.is_none() {
            note_failed_import(reader, sink, &format!("{prefix}{child}"))?;
        }
    }
    Ok(())
}
