//! Telling the standard library and installed distributions from user code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;
use livescope_runtime::{Lock, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyType};

use super::classes::{is_written_in_python, module_name, qualname, stored, stored_text, text};
use super::guard::{Address, instance_dict};
use super::unless_raised;
use crate::installed::distribution_of;

/// A distribution and its version, or `python` for the standard library.
pub(crate) type Release = Arc<str>;

/// Wrappers nested deeper than this are not believed to be a library's own.
const MOST_LIBRARY_WRAPPERS: usize = 16;

/// Knows, for one walk, which modules count by name.
pub(crate) struct Libraries<'a, 'py> {
    pub modules: Bound<'py, PyDict>,
    follow: &'a [String],
    namespaces: AHashMap<Address, (Bound<'py, PyDict>, Option<Release>)>,
}

impl<'a, 'py> Libraries<'a, 'py> {
    pub fn new(py: Python<'py>, follow: &'a [String]) -> PyResult<Self> {
        // SAFETY: the interpreter is running, and the call gives a borrowed reference to `sys.modules`.
        let modules = unsafe { Bound::from_borrowed_ptr(py, pyo3::ffi::PyImport_GetModuleDict()) };
        Ok(Self { modules: modules.cast_into()?, follow, namespaces: AHashMap::new() })
    }

    /// The release that the module with these globals belongs to. `None` is user code.
    pub fn of_namespace(&mut self, globals: &Bound<'py, PyDict>) -> Option<Release> {
        if let Some((_, release)) = self.namespaces.get(&Address::of(globals)) {
            return release.clone();
        }
        let release = self.classify(globals);
        self.namespaces.insert(Address::of(globals), (globals.clone(), release.clone()));
        release
    }

    fn classify(&mut self, globals: &Bound<'py, PyDict>) -> Option<Release> {
        let py = globals.py();
        let entry = |key| globals.get_item(key).ok().flatten();
        let name = text(&entry(intern!(py, "__name__"))?).filter(|name| !self.is_followed(name))?;
        if let Some(file) = entry(intern!(py, "__file__")).and_then(path) {
            return self.of_file(&name, file);
        }
        let origin = entry(intern!(py, "__spec__")).and_then(|spec| stored_text(&spec, "origin"));
        if matches!(origin.as_deref(), Some("built-in" | "frozen")) && name != "__main__" {
            return Some("python".into());
        }
        // Extensions make submodules that have no file. Marking this one first ends any cycle of names.
        self.namespaces.insert(Address::of(globals), (globals.clone(), None));
        let is_loaded = self.namespace_of(&name).is_some_and(|loaded| loaded.is(globals));
        let package = self.namespace_of(name.split_once('.').filter(|_| is_loaded)?.0)?;
        self.of_namespace(&package)
    }

    /// The release of the loaded module with this name, or else of its nearest loaded package.
    pub fn of_name(&mut self, mut module: &str) -> Option<Release> {
        (!self.is_followed(module)).then_some(())?;
        loop {
            match self.namespace_of(module) {
                Some(globals) => return self.of_namespace(&globals),
                None => module = module.rsplit_once('.')?.0,
            }
        }
    }

    /// The release that importing the module would load, found without importing it.
    pub fn of_importable(&mut self, module: &str) -> PyResult<Option<Release>> {
        let py = self.modules.py();
        let top = module.split('.').next().unwrap_or(module);
        // Following a submodule means importing it.
        if self.follow.iter().any(|name| name.split('.').next() == Some(top)) {
            return Ok(None);
        }
        if let Some(globals) = self.namespace_of(top) {
            return Ok(self.of_namespace(&globals));
        }
        let spec = unless_raised(py, py.import("importlib.util")?.call_method1("find_spec", (top,)))?;
        Ok(spec.and_then(|spec| stored(&spec, "origin")).and_then(|origin| match text(&origin)?.as_str() {
            "built-in" | "frozen" => Some("python".into()),
            _ => self.of_file(top, path(origin)?),
        }))
    }

    pub fn of_function(&mut self, function: &Bound<'py, PyFunction>) -> Option<Release> {
        self.of_namespace(function.getattr(intern!(function.py(), "__globals__")).ok()?.cast().ok()?)
    }

    /// A class that a library made on request, as `make_dataclass` does, is not the library's own.
    pub fn of_class(&mut self, class: &Bound<'py, PyType>) -> Option<Release> {
        let module = module_name(class);
        let release = self.of_name(&module)?;
        (!is_written_in_python(class) || self.exports(&module, &qualname(class), class)).then_some(release)
    }

    /// The release and dotted name under which a library offers this very object.
    pub fn export(&mut self, object: &Bound<'py, PyAny>, name: Option<&str>) -> Option<(Release, String)> {
        let names =
            [name.map(str::to_owned), stored_text(object, "__qualname__"), stored_text(object, "__name__")];
        names.iter().any(Option::is_some).then_some(())?;
        let owner = stored(object, "__self__").unwrap_or_else(|| object.clone());
        let export = stored_text(object, "__module__")
            .into_iter()
            .chain([module_name(&owner.get_type())])
            .find_map(|module| {
                let release = self.of_name(&module)?;
                let name = names.iter().flatten().find(|name| self.exports(&module, name, object))?;
                Some((release, format!("{module}.{name}")))
            })?;
        (!self.wraps_user_code(object)).then_some(export)
    }

    /// A patch that copies the name of what it replaces must not pass for the original.
    pub fn wraps_user_code(&mut self, object: &Bound<'py, PyAny>) -> bool {
        let mut layer = object.clone();
        for _ in 0..MOST_LIBRARY_WRAPPERS {
            let release = match layer.cast::<PyFunction>() {
                Ok(function) => self.of_function(function),
                Err(_) if is_written_in_python(&layer.get_type()) => {
                    self.of_name(&module_name(&layer.get_type()))
                }
                Err(_) => Some("".into()),
            };
            match stored(&layer, "__func__").or_else(|| stored(&layer, "__wrapped__")) {
                Some(inner) if release.is_some() => layer = inner,
                _ => return release.is_none(),
            }
        }
        true
    }

    fn exports(&self, module: &str, qualname: &str, object: &Bound<'py, PyAny>) -> bool {
        let module = self.modules.get_item(module).ok().flatten();
        module
            .and_then(|module| qualname.split('.').try_fold(module, |owner, name| stored(&owner, name)))
            .is_some_and(|found| found.is(object))
    }

    pub fn namespace_of(&self, module: &str) -> Option<Bound<'py, PyDict>> {
        instance_dict(self.modules.get_item(module).ok()??.cast::<PyModule>().ok()?)
    }

    fn is_followed(&self, module: &str) -> bool {
        let is_within = |package: &String| {
            module.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.follow.iter().any(is_within)
    }

    /// The first answer stands for the process: an upgrade on disk does not change what is loaded.
    fn of_file(&self, module: &str, file: PathBuf) -> Option<Release> {
        static RELEASES: Lock<BTreeMap<PathBuf, Option<Release>>> = Lock::new(BTreeMap::new());
        let py = self.modules.py();
        if module.split('.').next() == Some("livescope") {
            return Some("livescope".into());
        }
        if let Some(known) = RELEASES.with(py, |releases| releases.get(&file).cloned()) {
            return known;
        }
        let release = if self.is_standard(module, &file) {
            Some("python".into())
        } else {
            distribution_of(&file).map(Release::from)
        };
        RELEASES.with(py, |releases| releases.entry(file).or_insert(release).clone())
    }

    fn is_standard(&self, module: &str, file: &Path) -> bool {
        let in_module = |module, name| self.namespace_of(module)?.get_item(name).ok()?;
        let top = module.split('.').next().unwrap_or(module);
        let is_listed =
            in_module("sys", "stdlib_module_names").is_some_and(|names| names.contains(top).unwrap_or(false));
        let library = in_module("os", "__file__").and_then(path);
        let is_inside =
            library.as_deref().and_then(Path::parent).and_then(|library| file.strip_prefix(library).ok());
        let is_extension =
            file.parent().is_some_and(|folder| folder.ends_with("lib-dynload") || folder.ends_with("DLLs"));
        is_listed && (is_extension || is_inside.is_some_and(|rest| !rest.starts_with("site-packages")))
    }
}

fn path(object: Bound<'_, PyAny>) -> Option<PathBuf> {
    object.cast::<pyo3::types::PyString>().ok()?.extract::<std::ffi::OsString>().ok().map(PathBuf::from)
}
