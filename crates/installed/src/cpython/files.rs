//! The release that a module's file belongs to, remembered for the process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use livescope_runtime::{Lock, module};
use livescope_source::stamp::Stamp;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::{path, upgrade};
use crate::{Release, Sites};
use livescope_namespace::cpython::stored;

static SITES: Lock<Sites> = Lock::new(Sites::new());

/// The cached release of each file. `None` means user code, which is a safe answer for any version of the file.
static RELEASES: Lock<BTreeMap<OsString, Option<(Version, Release)>>> = Lock::new(BTreeMap::new());

/// Which version of a file an answer is about.
pub(super) enum Version {
    /// The one that was loaded with this `__spec__`, whatever has happened on disk since. Importing or
    /// reloading the module makes a new spec.
    Loaded(Py<PyAny>),
    /// The one that an import would load.
    OnDisk(Stamp),
}

impl Version {
    pub fn on_disk(file: &Path) -> Option<Self> {
        Some(Self::OnDisk(Stamp::of(&fs::metadata(file).ok()?)))
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Loaded(one), Self::Loaded(other)) => one.is(other),
            (Self::OnDisk(one), Self::OnDisk(other)) => one == other,
            _ => false,
        }
    }
}

/// `file` holds the module called `name`. `None` is user code.
pub(super) fn release_of(py: Python<'_>, name: &str, file: PathBuf, version: Version) -> Option<Release> {
    let top = name.split('.').next().unwrap_or(name);
    if top == "livescope" {
        return Some("livescope".into());
    }
    let known = RELEASES.with(py, |releases| match releases.get(file.as_os_str())? {
        Some((known, release)) => known.is(&version).then(|| Some(release.clone())),
        None => Some(None),
    });
    if let Some(known) = known {
        return known;
    }
    let release = if is_standard(py, top, &file) {
        Some("python".into())
    } else {
        installed(py, name, &file, &version)
    };
    let answer = release.clone().map(|release| (version, release));
    // The spec that is replaced is dropped outside the lock.
    let _replaced = RELEASES.with(py, |releases| releases.insert(file.into(), answer));
    release
}

fn installed(py: Python<'_>, name: &str, file: &Path, version: &Version) -> Option<Release> {
    let installation = SITES.with(py, |sites| sites.installation_of(name, file))?;
    let search_path = search_path(py);
    let required = SITES.with(py, |sites| sites.required_by(&installation, &search_path));
    let release = installation.release.requiring(&required);
    let stale = upgrade::stale_module(py, &installation, file, version).map(|module| (module, &installation));
    Some(match stale.or_else(|| upgrade::stale_requirement(py, &required)) {
        Some((module, upgraded)) => {
            release.doubted(format!("{module}, which was loaded before {} was installed", upgraded.release))
        }
        None => release,
    })
}

/// The folders of `sys.path`.
fn search_path(py: Python<'_>) -> Vec<PathBuf> {
    let entries = module::loaded(py, "sys").and_then(|sys| stored(&sys, "path")?.cast_into::<PyList>().ok());
    // An empty entry means the current folder.
    let folders = entries.into_iter().flatten().filter_map(path).map(|entry| Path::new(".").join(entry));
    folders.filter_map(|folder| std::path::absolute(folder).ok()).collect()
}

fn is_standard(py: Python<'_>, top: &str, file: &Path) -> bool {
    let in_module = |module, name| stored(&module::loaded(py, module)?, name);
    if !in_module("sys", "stdlib_module_names").is_some_and(|names| names.contains(top).unwrap_or(false)) {
        return false;
    }
    let os_file = in_module("os", "__file__").and_then(path);
    let within_library = os_file.as_deref().and_then(|os_file| file.strip_prefix(os_file.parent()?).ok());
    file.parent().is_some_and(|folder| folder.ends_with("lib-dynload") || folder.ends_with("DLLs"))
        || within_library.is_some_and(|rest| !rest.starts_with("site-packages"))
}
