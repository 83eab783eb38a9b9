//! A source file and its `.pyc`, read together.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use livescope_runtime::{Exception, Once, catch_user_error, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::document::{Document, Provenance, predates_interpreter};
use super::table::{self, Versions};
use crate::marshal::Marshalled;
use crate::pyc::{self, Claim};
use crate::stamp::Stamp;

/// The largest file that is read.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The file as it is now. `None` if there is no such file.
pub(super) fn current(file: &Bound<'_, PyString>, known: &Versions) -> PyResult<Option<Arc<Document>>> {
    let (py, name) = (file.py(), file.to_string_lossy());
    let path: PathBuf = if name.is_ascii() { (&*name).into() } else { file.extract().unwrap_or_default() };
    let Some(stamp) = stamp_of(&path) else { return Ok(None) };
    let same_stamp = known.iter().rfind(|document| document.stamp() == Some(stamp));
    if let Some(document) = same_stamp.filter(|document| document.is_stamp_reliable()) {
        return Ok(Some(document.clone()));
    }
    if stamp.length > MAX_FILE_BYTES {
        let message = format!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Exception::LimitExceeded.new_err(py, message));
    }
    let time = SystemTime::now();
    let bytes = read(&path, &stamp)
        .map_err(|error| Exception::SourceUnavailable.new_err(py, format!("cannot read {name}: {error}")))?;
    let bytes = PyBytes::new(py, &bytes);
    let text = decode(&name, &bytes, || match predates_interpreter(py, &path, &stamp) {
        true => Exception::SourceUnavailable,
        false => Exception::SourceChanged,
    })?;
    let document = match same_stamp.filter(|document| document.text.as_str() == text) {
        Some(document) => document.clone(),
        None => {
            let pyc = unless_raised(py, pyc_of(file, &bytes, &stamp))?.flatten();
            // If the file was written meanwhile, the text and the `.pyc` may be of different versions.
            let (stamp, pyc) = match stamp_of(&path) {
                Some(after) if after == stamp => (stamp, pyc),
                _ => (stamp.superseded(), None),
            };
            table::insert(py, &name, Document::new(text, Provenance::Disk { path, stamp, pyc }))
        }
    };
    document.mark_seen_at(time);
    Ok(Some(document))
}

/// Decodes a file's bytes as an import does, or raises `failure`.
pub(super) fn decode(
    name: &str,
    bytes: &Bound<'_, PyBytes>,
    failure: impl FnOnce() -> Exception,
) -> PyResult<String> {
    let py = bytes.py();
    let decoded = import_machinery(py)?.call_method1(intern!(py, "decode_source"), (bytes,));
    match catch_user_error(py, decoded.and_then(|text| text.extract::<String>()))? {
        // `decode_source` drops a final carriage return, because it waits for a line feed.
        Ok(text) => Ok(if bytes.as_bytes().ends_with(b"\r") { text + "\n" } else { text }),
        Err(error) => Err(failure().new_err(py, format!("cannot decode {name}: {error}"))),
    }
}

/// The code in the file's `.pyc`, if that can be shown to be compiled from `source`.
fn pyc_of(
    file: &Bound<'_, PyString>,
    source: &Bound<'_, PyBytes>,
    stamp: &Stamp,
) -> PyResult<Option<Marshalled>> {
    let py = file.py();
    let machinery = import_machinery(py)?;
    let path: PathBuf = machinery.call_method1(intern!(py, "cache_from_source"), (file,))?.extract()?;
    let Some(pyc_stamp) = stamp_of(&path).filter(|it| it.length <= MAX_FILE_BYTES) else { return Ok(None) };
    let bytes = read(&path, &pyc_stamp)?;
    let magic = machinery.getattr(intern!(py, "MAGIC_NUMBER"))?;
    let is_of_source = match Claim::read(&bytes, magic.cast::<PyBytes>()?.as_bytes()) {
        Some(Claim::TimeAndSize { seconds, size }) => {
            // `a.txt` would lead to the `.pyc` of `a.py`.
            file.to_string_lossy().ends_with(".py") && pyc::times_agree(seconds, size, stamp, &pyc_stamp)
        }
        Some(Claim::Hash(hash)) => py
            .import("importlib.util")?
            .call_method1("source_hash", (source,))?
            .eq(PyBytes::new(py, &hash))?,
        None => false,
    };
    Ok(is_of_source.then(|| Marshalled::read(bytes, pyc::HEADER_BYTES)).flatten())
}

/// `importlib.util` re-exports what is needed of this module, but takes milliseconds to import.
fn import_machinery(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: Once<Py<PyModule>> = Once::new();
    Ok(MODULE.get_or_try_init(py, || Ok(py.import("_frozen_importlib_external")?.unbind()))?.bind(py))
}

/// `None` unless it is a regular file: opening a pipe or a device could block.
fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| Stamp::of(&metadata))
}

fn read(path: &Path, stamp: &Stamp) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(stamp.length as usize + 1);
    fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
