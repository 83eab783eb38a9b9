//! The places where a code object's text may be: the file, `linecache` and the module's loader.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use livescope_runtime::{Exception, Once, intern};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use super::clock::{Stamp, interpreter_start};
use super::document::{Document, MAX_FILE_BYTES, Provenance, decode};
use super::evidence::{Evidence, ordinary};
use super::table::{self, Versions};

/// A file name, and the module that it was run in.
pub(super) struct Origin<'py> {
    file: Bound<'py, PyString>,
    globals: Option<Bound<'py, PyDict>>,
    /// The REPL registers its input by code object.
    code: Option<Bound<'py, PyAny>>,
}

impl<'py> Origin<'py> {
    pub fn of_code(code: &Bound<'py, PyAny>, globals: Option<Bound<'py, PyDict>>) -> PyResult<Self> {
        let py = code.py();
        let file = code.getattr(intern!(py, "co_filename"))?.cast_into()?;
        let mut origin = Self { file, globals, code: Some(code.clone()) };
        if origin.file.to_str().is_ok_and(|name| name.starts_with("<frozen "))
            && let Some(file) = origin.global(intern!(py, "__file__")).and_then(|it| it.cast_into().ok())
        {
            origin.file = file;
        }
        Ok(origin)
    }

    pub fn of_module(module: &Bound<'py, PyModule>) -> Option<Self> {
        let globals = module.dict();
        let file = globals.get_item(intern!(module.py(), "__file__")).ok()??.cast_into().ok()?;
        Some(Self { file, globals: Some(globals), code: None })
    }

    pub fn py(&self) -> Python<'py> {
        self.file.py()
    }

    pub fn is_file_of(&self, code: &Bound<'py, PyAny>) -> PyResult<bool> {
        let file = code.getattr(intern!(self.py(), "co_filename"))?.cast_into::<PyString>()?;
        Ok(file.to_string_lossy() == self.file.to_string_lossy())
    }

    fn global(&self, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
        self.globals.as_ref()?.get_item(name).ok()?.filter(|value| !value.is_none())
    }

    /// The loader of the module, if this is the module's own file.
    pub fn loader(&self) -> Option<Bound<'py, PyAny>> {
        let file = self.global(intern!(self.py(), "__file__"))?.cast_into::<PyString>().ok()?;
        let is_own = file.to_string_lossy() == self.file.to_string_lossy();
        self.global(intern!(self.py(), "__loader__")).filter(|_| is_own)
    }

    /// What `find` makes of the first text that it accepts. `subject` names what is looked for.
    pub fn search<T>(
        &self,
        subject: impl FnOnce() -> String,
        mut find: impl FnMut(&Evidence<'_, 'py>) -> PyResult<Option<T>>,
    ) -> PyResult<T> {
        let py = self.py();
        let name = self.file.to_string_lossy();
        let known = table::versions(py, &name);
        let is_label = name.starts_with('<') && name.ends_with('>');
        let (current, unreadable) = match if is_label { Ok(None) } else { self.on_disk(&name, &known) } {
            Ok(current) => (current, None),
            Err(error) if error.is_instance_of::<PyOSError>(py) => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let is_current =
            |document: &Arc<Document>| current.as_ref().is_some_and(|it| Arc::ptr_eq(it, document));
        let spec = self.global(intern!(py, "__spec__"));
        let is_imported = |document: &Document| spec.as_ref().is_some_and(|spec| document.is_of_import(spec));
        let mut attempt = |document: &Arc<Document>| {
            let is_unedited = is_current(document) && document.predates_interpreter();
            find(&Evidence { document, origin: self, is_unedited })
        };

        // A version that matched this very import comes first: it also has the right comments.
        let earlier = || known.iter().filter(|it| it.stamp().is_some() && !is_current(it));
        let others = earlier().rev().filter(|it| !is_imported(it));
        for document in earlier().filter(|it| is_imported(it)).chain(&current).chain(others) {
            if let Some(found) = attempt(document)? {
                if let Some(spec) = spec.as_ref().filter(|_| is_current(document) && !is_imported(document)) {
                    document.set_import(spec);
                }
                return Ok(found);
            }
        }
        let mut has_text = current.is_some();
        for place in [Self::in_repl, Self::in_linecache, Self::by_loader] {
            let document = place(self, &name, &known).or_else(|error| ordinary(py, error).map(|_| None))?;
            has_text |= document.is_some();
            if let Some(found) = document.as_ref().map(&mut attempt).transpose()?.flatten() {
                return Ok(found);
            }
        }

        let subject = subject();
        let (class, problem) = match (current, unreadable) {
            (_, Some(error)) => return Err(error),
            (Some(document), _) if !document.predates_interpreter() => {
                (Exception::SourceChanged, format!("{name} no longer holds the text that it was made from"))
            }
            _ if has_text => (Exception::SourceUnavailable, format!("it does not match the text of {name}")),
            _ => (Exception::SourceUnavailable, format!("no file, loader or linecache entry has {name}")),
        };
        Err(class.new_err(py, format!("no source for {subject}: {problem}")))
    }

    fn on_disk(&self, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
        static START: Once<Option<SystemTime>> = Once::new();
        let py = self.py();
        let path = if name.is_ascii() { name.into() } else { self.file.extract().unwrap_or_default() };
        let path: PathBuf = path;
        // Opening a pipe or a device could block.
        let Some(metadata) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else { return Ok(None) };
        let stamp = Stamp::of(&metadata);
        let same_stamp = known.iter().rfind(|document| document.stamp() == Some(stamp));
        if let Some(document) = same_stamp.filter(|document| document.is_settled()) {
            return Ok(Some(document.clone()));
        }
        if metadata.len() > MAX_FILE_BYTES {
            let message = format!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Exception::LimitExceeded.new_err(py, message));
        }
        let time = SystemTime::now();
        let bytes = fs::read(&path).map_err(|error| {
            Exception::SourceUnavailable.new_err(py, format!("cannot read {name}: {error}"))
        })?;
        let predates_interpreter = fs::metadata(&path).is_ok_and(|after| Stamp::of(&after) == stamp)
            && stamp.predates_interpreter(&path, *START.get_or_init(py, interpreter_start));
        let failure =
            if predates_interpreter { Exception::SourceUnavailable } else { Exception::SourceChanged };
        let text = decode(name, &PyBytes::new(py, &bytes), failure)?;
        let document = same_stamp.filter(|document| document.text.as_str() == text).cloned();
        let document = document.unwrap_or_else(|| {
            table::insert(py, name, Document::new(text, Provenance::Disk { stamp, predates_interpreter }))
        });
        document.seen_at(time);
        Ok(Some(document))
    }

    /// `linecache`, if anything has imported it.
    fn linecache(&self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py();
        py.import(intern!(py, "sys"))?.getattr(intern!(py, "modules"))?.get_item(intern!(py, "linecache"))
    }

    fn in_repl(&self, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
        let Some(code) = self.code.as_ref().filter(|_| cfg!(Py_3_13)) else { return Ok(None) };
        let lines = self.linecache()?.call_method1(intern!(self.py(), "_getlines_from_code"), (code,))?;
        of_lines(name, known, &lines)
    }

    fn in_linecache(&self, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
        let py = self.py();
        let linecache = self.linecache()?;
        // `doctest` replaces `getlines`. For a real path, that function would search `sys.path`.
        if name.starts_with('<') {
            return of_lines(name, known, &linecache.call_method1(intern!(py, "getlines"), (&self.file,))?);
        }
        let entry = linecache.getattr(intern!(py, "cache"))?.get_item(&self.file)?.cast_into::<PyTuple>()?;
        match entry.as_slice() {
            [_lazy] => of_lines(name, known, &linecache.call_method1("getlines", (&self.file,))?),
            _ => of_lines(name, known, &entry.get_item(2)?),
        }
    }

    fn by_loader(&self, name: &str, known: &Versions) -> PyResult<Option<Arc<Document>>> {
        let py = self.py();
        let (Some(loader), Some(spec)) =
            (self.global(intern!(py, "__loader__")), self.global(intern!(py, "__spec__")))
        else {
            return Ok(None);
        };
        // The standard loader would read the file again, and a label that is not the module's is `exec`'s.
        let is_foreign = name.starts_with('<') && self.loader().is_none();
        if is_foreign || fs::exists(name).unwrap_or(false) {
            return Ok(None);
        }
        remembered(name, known, &spec, || {
            // `zipimporter.get_source` ignores coding lines and byte order marks.
            match loader.call_method1(intern!(py, "get_data"), (&self.file,)) {
                Ok(bytes) => decode(name, bytes.cast()?, Exception::SourceUnavailable),
                Err(error) => {
                    ordinary(py, error)?;
                    loader.call_method1(intern!(py, "get_source"), (spec.getattr("name")?,))?.extract()
                }
            }
        })
    }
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

/// The text that `read` gives, kept for as long as it comes from the same `holder`.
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
