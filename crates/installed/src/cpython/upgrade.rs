//! Whether a library was upgraded after this process had imported it.
//!
//! ```python
//! import lib                      # 1.0
//! os.system("pip install -U lib")  # the metadata now says 2.0, and 1.0 still runs
//! ```
//!
//! If an installation is older than the process, it is the one that was loaded. If it is newer, the import may have
//! come before or after it, and Python does not record which. Its loaded modules are then compared with their
//! files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use ahash::{AHashMap, AHashSet};
use livescope_bytecode::cpython::is_same_code;
use livescope_runtime::code::Code;
use livescope_runtime::{Lock, Once, class, function, module, object, without_warnings};
use livescope_source::stamp::{Stamp, interpreter_start};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyType};

use super::files::Version;
use super::path;
use crate::{Installation, Required};
use livescope_namespace::cpython::{stored, text};
use livescope_runtime::Address;

/// The modules that were compared with their files and matched. Each has the loaded version and the file's version
/// at that time.
static MATCHED: Lock<BTreeMap<PathBuf, [Version; 2]>> = Lock::new(BTreeMap::new());

/// The name of a loaded module of the installation that differs from its file, if there is one.
/// `file` is the one that was asked about.
pub(super) fn stale_module(
    py: Python<'_>,
    installation: &Installation,
    file: &Path,
    version: &Version,
) -> Option<String> {
    if predates_interpreter(py, installation, &[file, &installation.site]) || has_matched(py, file, version) {
        return None;
    }
    compare_loaded_modules(py, installation)
}

/// Like [`stale_module`], for all that a library requires. It also gives the module's installation.
pub(super) fn stale_requirement<'a>(
    py: Python<'_>,
    required: &'a Required,
) -> Option<(String, &'a Installation)> {
    if required.is_loaded_version.load(Ordering::Relaxed) {
        return None;
    }
    let mut newer = required.installations.iter().filter(|it| !predates_interpreter(py, it, &[]));
    let stale = newer.find_map(|it| Some((compare_loaded_modules(py, it)?, it)));
    required.is_loaded_version.store(stale.is_none(), Ordering::Relaxed);
    stale
}

fn compare_loaded_modules(py: Python<'_>, installation: &Installation) -> Option<String> {
    let (mut matched, mut mappings) = (Vec::new(), None);
    let stale = module::all(py).copy().ok()?.iter().find_map(|(name, module)| {
        let globals = object::instance_dict(&module)?;
        let entry = |key| globals.get_item(key).ok().flatten();
        let file = entry("__file__").and_then(path).filter(|file| installation.includes(file))?;
        let versions = [Version::Loaded(entry("__spec__")?.unbind()), Version::on_disk(&file)?];
        let loader = entry("__loader__").filter(|_| !has_matched(py, &file, &versions[0]))?;
        // Other loaders, such as pytest's, transform the code, so it cannot be compared with the file.
        let differs = match &*class::qualname(&loader.get_type()) {
            "SourceFileLoader" => source_differs(&loader, &globals, &file).unwrap_or(true),
            "ExtensionFileLoader" => is_unmapped(
                &file,
                mappings.get_or_insert_with(|| fs::read("/proc/self/maps").ok()).as_deref(),
            ),
            _ => false,
        };
        matched.push((file, versions));
        differs.then(|| text(&name).unwrap_or_default())
    });
    for (file, versions) in matched.into_iter().filter(|_| stale.is_none()) {
        // The spec that is replaced is dropped outside the lock.
        let _replaced = MATCHED.with(py, |matched| matched.insert(file, versions));
    }
    stale
}

fn has_matched(py: Python<'_>, file: &Path, loaded: &Version) -> bool {
    let Some(on_disk) = Version::on_disk(file) else { return false };
    MATCHED.with(py, |matched| matched.get(file).is_some_and(|it| it[0].is(loaded) && it[1].is(&on_disk)))
}

/// Whether the installation's metadata and `others` have been in place since before the process started.
fn predates_interpreter(py: Python<'_>, installation: &Installation, others: &[&Path]) -> bool {
    static START: Once<Option<SystemTime>> = Once::new();
    let Some(start) = *START.get_or_init(py, interpreter_start) else { return false };
    let stamp = |path: &Path| fs::metadata(path).map(|metadata| Stamp::of(&metadata));
    // Renaming a folder updates its change time but not its modification time.
    let is_unmoved = |folder| stamp(folder).is_ok_and(|it| it.is_before(start) || it.changed == it.modified);
    let mut paths = installation.metadata_paths().chain(others.iter().copied());
    paths.all(|path| stamp(path).is_ok_and(|it| it.predates_interpreter(path, start)))
        && installation.site.ancestors().all(is_unmoved)
}

/// Whether Linux's list of mapped files lacks the one that is at this path now.
fn is_unmapped(file: &Path, mappings: Option<&[u8]>) -> bool {
    let (Some(mappings), Ok(file)) = (mappings, fs::canonicalize(file)) else { return false };
    !mappings.split(|&byte| byte == b'\n').any(|line| line.ends_with(file.as_os_str().as_encoded_bytes()))
}

/// Whether a function or a literal constant of the module is not what its file would give now.
fn source_differs(loader: &Bound<'_, PyAny>, globals: &Bound<'_, PyDict>, file: &Path) -> PyResult<bool> {
    let py = loader.py();
    let on_disk = Code::cast(loader.call_method1("get_code", (py.None(),))?)?;
    let file_name = on_disk.file_name()?;
    let (mut by_line, mut waiting) = (AHashMap::<_, Vec<_>>::new(), vec![on_disk]);
    while let Some(code) = waiting.pop() {
        waiting.extend(code.children());
        by_line.entry(code.first_line()).or_default().push(code);
    }
    for function in own_functions(globals) {
        let code = function::code(&function)?;
        // `types.coroutine` replaces a function's code, which then matches no file.
        if code.flags() & pyo3::ffi::CO_ITERABLE_COROUTINE != 0 {
            continue;
        }
        let mut candidates = by_line.get(&code.first_line()).into_iter().flatten();
        // Python's `==` is quicker, but it also compares names, and a NaN constant never equals itself.
        let is_same = |candidate: &Code<'_>| {
            let (candidate, live) = (candidate.object(), code.object());
            candidate.eq(live).unwrap_or(false) || is_same_code(candidate, live).unwrap_or(false)
        };
        if code.file_name()?.as_any().eq(&file_name)? && !candidates.any(is_same) {
            return Ok(true);
        }
    }
    Ok(constant_differs(globals, &String::from_utf8_lossy(&fs::read(file)?)))
}

/// The functions written in a module, also those in its classes and behind decorators.
fn own_functions<'py>(globals: &Bound<'py, PyDict>) -> Vec<Bound<'py, PyFunction>> {
    let module = globals.get_item("__name__").ok().flatten().as_ref().and_then(text);
    let (mut found, mut seen) = (Vec::new(), AHashSet::new());
    let (mut reached, mut next) = (Vec::from_iter(globals.values()), 0);
    while let Some(value) = reached.get(next).cloned() {
        next += 1;
        if !seen.insert(Address::of(&value)) {
            continue;
        }
        if let Ok(class) = value.cast::<PyType>() {
            let members = class::own_members(class).filter(|_| Some(class::module_name(class)) == module);
            reached.extend(members.iter().flat_map(PyDictMethods::values));
            continue;
        }
        reached.extend(["__wrapped__", "__func__", "fget"].iter().filter_map(|name| stored(&value, name)));
        found.extend(value.cast_into::<PyFunction>().ok().filter(|it| function::globals(it).is(globals)));
    }
    found
}

/// Whether a constant or version that `source` sets once, to a literal on one line, now has another value.
fn constant_differs(globals: &Bound<'_, PyDict>, source: &str) -> bool {
    let py = globals.py();
    let mut lines = AHashMap::new();
    for line in source.lines().filter(|line| line.contains('=')) {
        let name = line.trim_start().split([' ', ':', '=', '[', '.', ',']).next().unwrap_or_default();
        if name.contains("version") || !name.contains(char::is_lowercase) {
            lines.entry(name).and_modify(|only| *only = None).or_insert(Some(line));
        }
    }
    let differs = |name: &str, line: &str| {
        line.strip_prefix(name).filter(|rest| rest.starts_with([' ', ':', '=']))?;
        let (live, text) = (globals.get_item(name).ok()??, line.rsplit_once(" = ")?.1);
        let evaluate = || py.import("ast")?.call_method1("literal_eval", (text,));
        let written = without_warnings(py, "<unknown>", evaluate).ok()?;
        // Skip flags, placeholders and registries, which programs change at run time.
        let is_fixed = written.get_type().is(live.get_type())
            && !written.is_instance_of::<pyo3::types::PyBool>()
            && (text.starts_with(['"', '\'']) || written.len().ok() == live.len().ok());
        Some(is_fixed && live.ne(written).ok()?)
    };
    lines.into_iter().any(|(name, line)| line.and_then(|line| differs(name, line)) == Some(true))
}
