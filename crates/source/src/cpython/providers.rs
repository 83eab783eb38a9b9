//! Sources of text other than the file: the interactive prompt, `linecache` and the module's loader.

use std::fs;
use std::sync::Arc;

use livescope_runtime::{Exception, intern, module, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use super::disk::decode;
use super::document::{Document, Provenance};
use super::origin::Origin;
use super::table::{self, Versions};

/// Gives the text of the named file, which is one of the known versions if that has not changed.
type Provider = fn(&Origin<'_>, &str, &Versions) -> PyResult<Option<Arc<Document>>>;

/// In the order in which they are tried.
pub(super) const PROVIDERS: [Provider; 3] = [in_repl, in_linecache, by_loader];

fn in_repl(origin: &Origin<'_>, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
    let Some(code) = origin.code.as_ref().filter(|_| cfg!(Py_3_13)) else { return Ok(None) };
    let Some(linecache) = module::loaded(origin.py(), "linecache") else { return Ok(None) };
    let lines = linecache.call_method1(intern!(origin.py(), "_getlines_from_code"), (code.object(),))?;
    of_lines(name, known, &lines)
}

fn in_linecache(origin: &Origin<'_>, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
    let py = origin.py();
    let Some(linecache) = module::loaded(py, intern!(py, "linecache")) else { return Ok(None) };
    // `doctest` replaces `getlines`. For a real path, that function would search `sys.path`.
    if name.starts_with('<') {
        return of_lines(name, known, &linecache.call_method1(intern!(py, "getlines"), (&origin.file,))?);
    }
    let entry = linecache.getattr(intern!(py, "cache"))?.get_item(&origin.file)?.cast_into::<PyTuple>()?;
    match entry.as_slice() {
        [_lazy] => of_lines(name, known, &linecache.call_method1("getlines", (&origin.file,))?),
        _ => of_lines(name, known, &entry.get_item(2)?),
    }
}

fn by_loader(origin: &Origin<'_>, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
    let py = origin.py();
    let (Some(loader), Some(spec)) = (origin.global(intern!(py, "__loader__")), origin.spec()) else {
        return Ok(None);
    };
    // Skip the standard loader, which would only read the file again. Also skip a `<name>` that is not the
    // module's, since that code came from `exec`.
    let is_foreign = name.starts_with('<') && origin.loader().is_none();
    if is_foreign || fs::exists(name).unwrap_or(false) {
        return Ok(None);
    }
    remembered(name, known, &spec, || {
        // `zipimporter.get_source` ignores coding lines and byte order marks.
        match unless_raised(py, loader.call_method1(intern!(py, "get_data"), (&origin.file,)))? {
            Some(bytes) => decode(name, bytes.cast()?, || Exception::SourceUnavailable),
            None => loader.call_method1(intern!(py, "get_source"), (spec.getattr("name")?,))?.extract(),
        }
    })
}

fn of_lines(name: &str, known: &Versions, lines: &Bound<'_, PyAny>) -> PyResult<Option<Arc<Document>>> {
    if lines.cast::<PyList>().is_ok_and(|lines| lines.is_empty()) {
        return Ok(None);
    }
    remembered(name, known, lines, || {
        let mut text = String::new();
        for line in lines.extract::<Vec<Bound<'_, PyString>>>()? {
            if !text.is_empty() && !text.ends_with(['\n', '\r']) {
                text.push('\n');
            }
            text.push_str(line.to_str()?);
            if line.is_empty()? {
                text.push('\n');
            }
        }
        Ok(text)
    })
}

/// Calls `read`, unless the text from this same `holder` object is already cached.
fn remembered(
    name: &str,
    known: &Versions,
    holder: &Bound<'_, PyAny>,
    read: impl FnOnce() -> PyResult<String>,
) -> PyResult<Option<Arc<Document>>> {
    let is_held =
        |document: &&Arc<Document>| matches!(&document.provenance, Provenance::Object(it) if it.is(holder));
    if let Some(document) = known.iter().find(is_held) {
        return Ok(Some(document.clone()));
    }
    let document = Document::new(read()?, Provenance::Object(holder.clone().unbind()));
    Ok(Some(table::insert(holder.py(), name, document)))
}
