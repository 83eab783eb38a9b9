//! Which libraries the code uses, and the settings that come with them.

use std::collections::BTreeMap;

use ahash::AHashSet;
use livescope_manifest::DependencyKind;
use livescope_rules::calls::SQL_PACKAGES;
use livescope_rules::settings::{self, SETTINGS};
use livescope_runtime::{Address, unless_raised};
use pyo3::prelude::*;

use crate::cpython::blind::Opaque;
use crate::cpython::reader::Reader;
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{Sink, Task};

#[derive(Default)]
pub(crate) struct ReachedLibraries {
    /// The modules from which something is used, and their packages. With each, whether it is sure to be loaded.
    pub modules: BTreeMap<String, bool>,
    pub has_sql: bool,
    /// The classes and names of the patches that were found by stray names.
    pub keyed_patches: AHashSet<(Address, Address)>,
    /// One bit for each of [`SETTINGS`].
    reached_settings: u32,
    keyed_settings: u32,
}

impl ReachedLibraries {
    /// Notes that code uses this module, or this dotted name in one.
    pub fn note_name(&mut self, name: &str) {
        let package = name.split('.').next().unwrap_or(name);
        if matches!(package, "builtins" | "math") {
            return;
        }
        self.has_sql |= SQL_PACKAGES.contains(&package);
        for (index, setting) in SETTINGS.iter().enumerate() {
            self.reached_settings |= u32::from(setting.is_reached_by(name)) << index;
        }
    }

    /// Notes that code may get instances of the classes of this module and of its package.
    pub fn note_module(&mut self, module: &str, is_loaded: bool) {
        if module != "builtins" && self.modules.get(module).is_none_or(|&was_loaded| is_loaded && !was_loaded)
        {
            for name in [module, module.split('.').next().unwrap_or(module)] {
                *self.modules.entry(name.to_owned()).or_default() |= is_loaded;
            }
        }
    }
}

/// Makes the options that differ from their defaults dependencies of the current node.
pub(super) fn add_settings<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>) -> PyResult<()> {
    let (py, libraries) = (reader.py, &mut sink.deferred.libraries);
    if libraries.modules.contains_key("pandas") && sink.deferred.omissions.stray_names().any(settings::draws)
    {
        libraries.note_name("matplotlib");
    }
    let new = libraries.reached_settings
        & !std::mem::replace(&mut libraries.keyed_settings, libraries.reached_settings);
    for (_, setting) in SETTINGS.iter().enumerate().filter(|(index, _)| new >> index & 1 == 1) {
        if reader.ignore.has_listed(setting.name) {
            continue;
        }
        if setting.needs_import() {
            reader.importing(|| py.import(setting.module).map(Bound::into_any))?;
        }
        let changed = recheck::computed(reader, py.None().bind(py), Source::Setting(setting));
        let task = match unless_raised(py, changed)? {
            Some(changed) if changed.is_empty()? => continue,
            Some(changed) => Task::Copy(changed),
            None => {
                sink.cannot_see(Opaque::new(format!("{} in this version of the library", setting.name)));
                continue;
            }
        };
        sink.depend(setting.name.into(), DependencyKind::Global, task)?;
    }
    Ok(())
}
