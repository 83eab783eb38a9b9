//! The files and variables that never count.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::STORE_FOLDER;

/// Where the interpreter keeps its standard library.
pub(crate) static STANDARD_LIBRARY: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Whether the path is inside a folder of installed packages.
pub(crate) fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| part == "site-packages" || part == "dist-packages")
}

pub(crate) fn is_standard_library(path: &Path) -> bool {
    STANDARD_LIBRARY.get().is_some_and(|folders| folders.iter().any(|folder| path.starts_with(folder)))
}

/// `path` is absolute.
pub(crate) fn is_ignored_file(path: &Path) -> bool {
    let is_scratch = |part: &std::ffi::OsStr| {
        part == STORE_FOLDER
            || part == "__pycache__"
            || part.as_encoded_bytes().starts_with(b"joblib_memmapping_folder_")
    };
    // People keep data in /dev/shm, and /dev/stdin is an input.
    let is_device =
        path.starts_with("/dev") && !path.starts_with("/dev/shm") && path != Path::new("/dev/stdin");
    is_device
        || path.starts_with("/proc")
        || path.starts_with("/sys")
        || path.iter().any(is_scratch)
        || is_installed(path)
        || is_standard_library(path)
}

/// Thread counts, and what shells, notebooks and test runners set for themselves.
pub(crate) fn is_ignored_variable(name: &[u8]) -> bool {
    const NAMES: [&str; 5] = ["_", "PWD", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST"];
    const PREFIXES: [&str; 6] = ["JPY_", "OMP_", "GOMP_", "KMP_", "LOKY_", "JOBLIB_"];
    const SUFFIXES: [&str; 3] = ["_NUM_THREADS", "_MAX_THREADS", "_MAXIMUM_THREADS"];
    NAMES.iter().any(|it| name == it.as_bytes())
        || PREFIXES.iter().any(|it| name.starts_with(it.as_bytes()))
        || SUFFIXES.iter().any(|it| name.ends_with(it.as_bytes()))
}
