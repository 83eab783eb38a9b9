//! Importing a file or a module, as Python would have found it.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use pyo3::exceptions::{PyModuleNotFoundError, PySystemExit};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::failure::Failure;
use crate::nearest;
use crate::values::short_path;

/// The module of that name, if it has been imported.
pub fn loaded<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let module = py.import("sys")?.getattr("modules")?.call_method1("get", (name,))?;
    Ok((!module.is_none()).then_some(module))
}

/// Imports `path.py` or `package.module`.
pub fn import<'py>(py: Python<'py>, place: &str) -> Result<Bound<'py, PyAny>, Failure> {
    // Import what the command needs first, because the target's folder may shadow these modules.
    for module in ["importlib.util", "pkgutil", "reprlib"] {
        py.import(module)?;
    }
    let sys = py.import("sys")?;
    sys.setattr("argv", [place])?;
    // Python trusts a `.pyc` after an edit of the same size in the same second, which `--against` would miss.
    sys.setattr("dont_write_bytecode", true)?;
    let folder = env::current_dir().map_err(PyErr::from)?;
    search_first(py, &folder)?;

    let imported = if place.ends_with(".py") || place.contains(path::is_separator) || place.starts_with('.') {
        import_file(py, &existing_file(place)?)
    } else {
        import_module(py, place)
    };
    // Relative paths, in the options and in the output, start where the command was run.
    env::set_current_dir(folder).map_err(PyErr::from)?;
    imported.map_err(|error| explain(py, place, error).unwrap_or_else(Failure::Python))
}

fn search_first(py: Python<'_>, folder: &Path) -> PyResult<()> {
    py.import("sys")?.getattr("path")?.call_method1("insert", (0, folder.as_os_str())).map(drop)
}

fn import_module<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("importlib")?.call_method1("import_module", (name,))
}

/// The absolute path of the file, or of a folder's `__init__.py`.
fn existing_file(place: &str) -> Result<PathBuf, Failure> {
    let path = Path::new(place);
    let path = if path.is_dir() { path.join("__init__.py") } else { path.into() };
    fs::canonicalize(&path).map_err(|error| {
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let neighbours = fs::read_dir(folder).into_iter().flatten().flatten();
        let hint = nearest::hint(
            &path.file_name().unwrap_or_default().to_string_lossy(),
            neighbours.filter_map(|entry| entry.file_name().into_string().ok()),
        );
        Failure::Explained(match error.kind() {
            std::io::ErrorKind::NotFound => format!("there is no file {}{hint}", path.display()),
            _ => format!("cannot open {}: {error}", path.display()),
        })
    })
}

/// Imports the file under its dotted name, from the folder above its outermost package.
fn import_file<'py>(py: Python<'py>, file: &Path) -> PyResult<Bound<'py, PyAny>> {
    let own_folder = file.parent().unwrap_or(file);
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut parts = vec![stem(file)];
    let (mut top_file, mut root) = (file.to_owned(), own_folder);
    // Only a plain `name.py` can be imported as part of a package.
    if file.extension().is_some_and(|extension| extension == "py") && !parts[0].contains('.') {
        parts.retain(|part| part != "__init__");
        while let (Some(package), Some(above)) = (root.file_name(), root.parent())
            && root.join("__init__.py").is_file()
        {
            parts.insert(0, package.to_string_lossy().into_owned());
            (top_file, root) = (root.join("__init__.py"), above);
        }
    }
    search_first(py, root)?;
    // A script that lives in a package still imports its neighbours by their bare names.
    py.import("sys")?.getattr("path")?.call_method1("append", (own_folder.as_os_str(),))?;
    if let Some(top) = parts.first_mut() {
        *top = name_for(py, top, &top_file)?;
    }
    import_module(py, &parts.join("."))
}

/// A top-level module name for `file`. If `wanted` would import something else, as for a `time.py`, the file is
/// loaded under another name.
fn name_for(py: Python<'_>, wanted: &str, file: &Path) -> PyResult<String> {
    let util = py.import("importlib.util")?;
    let mut name = wanted.replace('.', "_");
    loop {
        let spec = util.call_method1("find_spec", (&name,));
        if spec.as_ref().is_ok_and(|spec| spec.is_none()) {
            break;
        }
        // `find_spec` raises for a name that is taken by a module with no spec, such as `__main__`.
        let origin = spec.and_then(|spec| spec.getattr("origin")?.extract::<PathBuf>()).ok();
        if origin.and_then(|origin| fs::canonicalize(origin).ok()).is_some_and(|origin| origin == file) {
            return Ok(name);
        }
        name.push('_');
    }
    let file = file.as_os_str();
    let loader = py.import("importlib.machinery")?.call_method1("SourceFileLoader", (&name, file))?;
    let keywords = [("loader", &loader)].into_py_dict(py)?;
    let spec = util.call_method("spec_from_file_location", (&name, file), Some(&keywords))?;
    let module = util.call_method1("module_from_spec", (spec,))?;
    py.import("sys")?.getattr("modules")?.set_item(&name, &module)?;
    loader.call_method1("exec_module", (module,))?;
    Ok(name)
}

fn explain(py: Python<'_>, place: &str, error: PyErr) -> PyResult<Failure> {
    let at = raised_at(py, &error)?.map(|at| format!(" at {at}")).unwrap_or_default();
    if error.is_instance_of::<PySystemExit>(py) {
        let code = error.value(py).getattr("code")?.repr()?;
        return Ok(Failure::Explained(format!(
            "{place} called sys.exit({code}){at} while it was imported; \
             put that code under `if __name__ == \"__main__\":`"
        )));
    }
    if error.is_instance_of::<PyModuleNotFoundError>(py)
        && let Ok(missing) = error.value(py).getattr("name")?.extract::<String>()
        && at.is_empty()
    {
        let hint = module_hint(py, &missing)?;
        return Ok(Failure::Explained(format!("there is no module {missing}{hint}")));
    }
    Ok(Failure::during(py, format!("importing {place} failed{at}"), error))
}

/// The innermost line of the traceback that is not the import system's.
fn raised_at(py: Python<'_>, error: &PyErr) -> PyResult<Option<String>> {
    let importlib = py.import("importlib")?.getattr_opt("__file__")?.map(|file| file.to_string());
    let mut at = None;
    let mut next = error.traceback(py).map(Bound::into_any);
    while let Some(entry) = next {
        let file = entry.getattr("tb_frame")?.getattr("f_code")?.getattr("co_filename")?.to_string();
        if !file.starts_with("<frozen importlib") && Some(&file) != importlib.as_ref() {
            at = Some(format!("{}:{}", short_path(py, &file), entry.getattr("tb_lineno")?));
        }
        next = entry.getattr("tb_next")?.extract()?;
    }
    Ok(at)
}

fn module_hint(py: Python<'_>, missing: &str) -> PyResult<String> {
    let (parent, last) = missing.rsplit_once('.').unwrap_or(("", missing));
    let mut folders = None;
    if let Some(package) = loaded(py, parent)? {
        if package.hasattr(last)? {
            return Ok(format!("; did you mean '{parent}:{last}'?"));
        }
        let Some(path) = package.getattr_opt("__path__")? else { return Ok(String::new()) };
        folders = Some(path);
    }
    let modules = py.import("pkgutil")?.call_method1("iter_modules", (folders,))?;
    let names = modules.try_iter()?.map(|module| module?.getattr("name")?.extract());
    Ok(nearest::hint(last, names.map_while(PyResult::<String>::ok)))
}
