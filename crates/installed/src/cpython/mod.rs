//! Telling the standard library and installed distributions from user code.
//!
//! A key holds a *library's* [`Release`] instead of its code. Each query here goes from an object to its loaded
//! module, and then to the module's file. `files` finds the file's release, and `upgrade` checks that the release
//! on disk is the one that is running.

mod compiled;
mod files;
mod upgrade;

use std::ffi::OsString;
use std::path::PathBuf;

use ahash::AHashMap;
use livescope_runtime::class::{is_written_in_python, module_name, qualname};
use livescope_runtime::object::instance_dict;
use livescope_runtime::{dict, function, intern, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyString, PyType};

use crate::Release;
use files::Version;
use livescope_namespace::cpython::{stored, stored_text, text};
use livescope_runtime::Address;

/// An object with more layers of wrappers than this is treated as user code.
const MAX_LIBRARY_WRAPPERS: usize = 16;

/// Finds the library that a module, class or function belongs to. It caches its answers for one snapshot.
pub struct Libraries<'a, 'py> {
    /// `sys.modules`
    pub modules: Bound<'py, PyDict>,
    follow: &'a [String],
    namespaces: AHashMap<Address, (Bound<'py, PyDict>, Option<Release>)>,
}

impl<'a, 'py> Libraries<'a, 'py> {
    /// `follow` names the installed packages and modules to treat as user code.
    pub fn new(py: Python<'py>, follow: &'a [String]) -> PyResult<Self> {
        Ok(Self { modules: module::all(py), follow, namespaces: AHashMap::new() })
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
        let own_name = text(&entry(intern!(py, "__name__"))?).filter(|name| !self.is_followed(name))?;
        let spec = entry(intern!(py, "__spec__")).unwrap_or_else(|| py.None().into_bound(py));
        // Accept only the globals of a loaded module, since a copy may hold anything. A module may have changed its
        // `__name__`, so try its spec's name too.
        let is_loaded = |name: &String| self.namespace_of(name).is_some_and(|loaded| loaded.is(globals));
        let imported_as = stored_text(&spec, "name");
        (is_loaded(&own_name) || imported_as.as_ref().is_some_and(is_loaded)).then_some(())?;
        if let Some(file) = entry(intern!(py, "__file__")).and_then(path) {
            return files::release_of(
                py,
                &imported_as.unwrap_or(own_name),
                file,
                Version::Loaded(spec.unbind()),
            );
        }
        if matches!(stored_text(&spec, "origin").as_deref(), Some("built-in" | "frozen"))
            && own_name != "__main__"
        {
            return Some("python".into());
        }
        // Extensions make submodules that have no file. One with Python code of its own is a plugin.
        let is_own_code =
            |value: Bound<'py, PyAny>| value.cast().is_ok_and(|it| function::globals(it).is(globals));
        if dict::entries(globals).any(|(_, value)| is_own_code(value)) {
            return None;
        }
        // Record this module first, so that a cycle of parent names ends.
        self.namespaces.insert(Address::of(globals), (globals.clone(), None));
        self.of_namespace(&self.namespace_of(own_name.split_once('.')?.0)?)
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

    /// Whether the loaded module is a library's, even if it is followed.
    pub fn is_installed(&mut self, module: &str) -> bool {
        self.is_followed(module) || self.of_name(module).is_some()
    }

    /// The release that importing the module would load, found without importing it. `None` also if only
    /// importing it can tell, as when a package extends its `__path__` to find plugins.
    pub fn of_importable(&mut self, module: &str) -> PyResult<Option<Release>> {
        let py = self.modules.py();
        // Following a submodule means importing it.
        if self.follow.iter().any(|name| name.split('.').next() == module.split('.').next()) {
            return Ok(None);
        }
        let (mut release, mut folders) = (None, None);
        for name in module.match_indices('.').map(|(end, _)| &module[..end]).chain([module]) {
            if let Some(globals) = self.namespace_of(name) {
                (release, folders) = (self.of_namespace(&globals), globals.get_item("__path__")?);
            } else if release.is_none() || !self.modules.contains(name)? {
                let spec = match (&release, folders) {
                    (None, _) => py.import("importlib.util")?.call_method1("find_spec", (name,)),
                    (_, Some(folders)) => {
                        let finder = py.import("importlib.machinery")?.getattr("PathFinder")?;
                        finder.call_method1("find_spec", (name, folders))
                    }
                    (_, None) => return Ok(None),
                };
                let Some(spec) = unless_raised(py, spec)? else { return Ok(None) };
                (release, folders) = (of_spec(name, &spec), stored(&spec, "submodule_search_locations"));
                folders = folders.filter(|folders| !folders.is_none());
            }
            if release.as_ref().is_none_or(|release| release.doubt().is_some()) {
                return Ok(None);
            }
        }
        Ok(release)
    }

    /// The release of the module in which the function was defined.
    pub fn of_function(&mut self, function: &Bound<'py, PyFunction>) -> Option<Release> {
        self.of_namespace(function::globals(function).cast().ok()?)
    }

    /// The release that defines the class. A class that a library created for the user, as `make_dataclass` does,
    /// has none.
    pub fn of_class(&mut self, class: &Bound<'py, PyType>) -> Option<Release> {
        let module = module_name(class);
        let release = self.of_name(&module)?;
        (!is_written_in_python(class) || self.exports(&module, &qualname(class), class)).then_some(release)
    }

    /// The release and dotted name under which a library exports this object.
    pub fn export(&mut self, object: &Bound<'py, PyAny>, name: Option<&str>) -> Option<(Release, String)> {
        let title = |name: &str| match &*livescope_runtime::class::name(&object.get_type()) {
            // nanobind computes the names of its functions on demand.
            "nb_func" => object.getattr(name).ok()?.extract().ok(),
            _ => stored_text(object, name),
        };
        let names = [name.map(str::to_owned), title("__qualname__"), title("__name__")];
        names.iter().any(Option::is_some).then_some(())?;
        let owner = stored(object, "__self__").unwrap_or_else(|| object.clone());
        let export =
            title("__module__").into_iter().chain([module_name(&owner.get_type())]).find_map(|module| {
                let release = self.of_name(&module)?;
                let name = names.iter().flatten().find(|name| self.exports(&module, name, object))?;
                Some((release, format!("{module}.{name}")))
            })?;
        (!self.wraps_user_code(object)).then_some(export)
    }

    /// Whether any layer of the object is user code. A patch may copy the name of the function that it replaces.
    pub fn wraps_user_code(&mut self, object: &Bound<'py, PyAny>) -> bool {
        let mut layer = object.clone();
        for _ in 0..MAX_LIBRARY_WRAPPERS {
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
        self.loaded(module)
            .and_then(|module| qualname.split('.').try_fold(module, |owner, name| stored(&owner, name)))
            .is_some_and(|found| found.is(object))
    }

    /// The globals of the loaded module with this name.
    pub fn namespace_of(&self, module: &str) -> Option<Bound<'py, PyDict>> {
        instance_dict(self.loaded(module)?.cast::<PyModule>().ok()?)
    }

    /// The module with this name. Twisted and cryptography put a proxy in its place, which warns of deprecated names.
    fn loaded(&self, name: &str) -> Option<Bound<'py, PyAny>> {
        let entry = self.modules.get_item(name).ok()??;
        if entry.is_exact_instance_of::<PyModule>() {
            return Some(entry);
        }
        let is_original = |it: &Bound<'py, PyAny>| {
            it.is_exact_instance_of::<PyModule>() && stored_text(it, "__name__").as_deref() == Some(name)
        };
        let original =
            instance_dict(&entry).and_then(|held| dict::entries(&held).map(|(_, it)| it).find(is_original));
        Some(original.unwrap_or(entry))
    }

    fn is_followed(&self, module: &str) -> bool {
        let is_within = |package: &String| {
            module.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.follow.iter().any(is_within)
    }
}

/// The release of a module that has been found and not yet loaded.
fn of_spec(name: &str, spec: &Bound<'_, PyAny>) -> Option<Release> {
    let origin = stored(spec, "origin")?;
    if matches!(&*text(&origin)?, "built-in" | "frozen") {
        return Some("python".into());
    }
    let file = path(origin)?;
    let version = Version::on_disk(&file)?;
    files::release_of(spec.py(), name, file, version)
}

fn path(object: Bound<'_, PyAny>) -> Option<PathBuf> {
    object.cast::<PyString>().ok()?.extract::<OsString>().ok().map(PathBuf::from)
}
