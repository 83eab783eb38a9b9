//! Whose code is running, from the Python stack.

use std::path::{Path, PathBuf};

use livescope_runtime::object::instance_dict;
use livescope_runtime::{intern, module};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::event::Event;
use crate::ignored::{STANDARD_LIBRARY, is_installed, is_standard_library};
use crate::{Kind, log};

/// Packages whose background threads keep a notebook, a cluster or a debugger going.
const HOUSEKEEPERS: [&str; 8] =
    ["IPython", "ipykernel", "zmq", "distributed", "tqdm", "debugpy", "_pydevd_bundle", "execnet"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Standard,
    Library,
    User,
}

pub(super) struct Frame {
    pub author: Author,
    pub module: String,
    file: String,
    line: u32,
}

impl Frame {
    fn of(frame: &Bound<'_, PyAny>) -> Option<Self> {
        let py = frame.py();
        let file =
            frame.getattr(intern!(py, "f_code")).ok()?.getattr(intern!(py, "co_filename")).ok()?.to_string();
        let name = frame.getattr(intern!(py, "f_globals")).ok()?.get_item(intern!(py, "__name__"));
        let module: String = name.and_then(|name| name.extract()).unwrap_or_default();
        let line = frame.getattr(intern!(py, "f_lineno")).ok()?.extract().unwrap_or(0);
        Some(Self { author: author(&module, Path::new(&file)), module, file, line })
    }

    pub fn package(&self) -> &str {
        self.module.split('.').next().unwrap_or_default()
    }
}

fn author(module: &str, file: &Path) -> Author {
    if is_installed(file) || module.split('.').next() == Some("livescope") {
        Author::Library
    } else if is_standard_library(file) || file.as_os_str().as_encoded_bytes().starts_with(b"<frozen ") {
        Author::Standard
    } else {
        Author::User
    }
}

/// Whether a loaded module is neither installed nor part of the standard library.
pub fn is_users_module(module: &Bound<'_, PyAny>) -> bool {
    let py = module.py();
    let _ = find_standard_library(py);
    let entry = |name| instance_dict(module)?.get_item(name).ok()?;
    let name: String = entry("__name__").and_then(|name| name.extract().ok()).unwrap_or_default();
    match entry("__file__").and_then(|file| file.extract::<PathBuf>().ok()) {
        Some(file) => author(&name, &file) == Author::User,
        None => name == "__main__",
    }
}

pub(super) fn find_standard_library(py: Python<'_>) -> PyResult<()> {
    if STANDARD_LIBRARY.get().is_none() {
        let file: PathBuf = py.import("json")?.getattr("__file__")?.extract()?;
        let folder = file.ancestors().nth(2).unwrap_or(&file);
        let _ = STANDARD_LIBRARY.set(vec![folder.into(), folder.with_file_name("DLLs")]);
    }
    Ok(())
}

pub(super) fn innermost(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    module::loaded(py, intern!(py, "sys"))?.call_method0(intern!(py, "_getframe")).ok()
}

pub(super) fn caller<'py>(frame: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    frame.getattr(intern!(frame.py(), "f_back")).ok().filter(|back| !back.is_none())
}

/// This thread's frames, innermost first.
pub(super) fn frames(py: Python<'_>) -> impl Iterator<Item = Frame> {
    frames_from(innermost(py))
}

fn frames_from(frame: Option<Bound<'_, PyAny>>) -> impl Iterator<Item = Frame> {
    std::iter::successors(frame, caller).filter_map(|frame| Frame::of(&frame))
}

/// Records something that cannot be checked again, with the user's line that led to it.
pub(super) fn record_untracked(py: Python<'_>, kind: Kind, what: &str) {
    let frame = frames(py).find(|frame| frame.author == Author::User);
    log::record(Event::Untracked {
        kind,
        what,
        line: frame.as_ref().map(|frame| (&*frame.file, frame.line)),
    });
}

#[derive(Default)]
pub(super) struct Threads {
    /// The native ids of threads whose events belong to no run.
    pub housekeeping: Vec<u32>,
    /// Whether any other thread may be running the user's code.
    pub has_others: bool,
}

pub(super) fn other_threads(py: Python<'_>) -> PyResult<Threads> {
    let mut threads = Threads::default();
    let stacks =
        py.import(intern!(py, "sys"))?.call_method0(intern!(py, "_current_frames"))?.cast_into::<PyDict>()?;
    if stacks.len() <= 1 {
        return Ok(threads);
    }
    let threading = py.import("threading")?;
    let (own, main) =
        (threading.call_method0("get_ident")?, threading.call_method0("main_thread")?.getattr("ident")?);
    for (ident, frame) in stacks {
        if ident.eq(&own)? {
            continue;
        }
        let frames: Vec<_> = frames_from(Some(frame)).collect();
        // A library's thread is told by its outermost frame. A launcher script may lie further out still.
        let outermost = frames.iter().rposition(|frame| frame.author == Author::Library);
        let package = outermost
            .filter(|&index| frames[..index].iter().all(|frame| frame.author != Author::User))
            .map(|index| frames[index].package());
        let is_housekeeping = package.is_some_and(|package| HOUSEKEEPERS.contains(&package));
        let native_id =
            threading.getattr("_active")?.get_item(&ident).and_then(|it| it.getattr("native_id")?.extract());
        if is_housekeeping && let Ok(id) = native_id {
            threads.housekeeping.push(id);
        }
        // An idle notebook's main thread may run a cell at any time.
        threads.has_others |= ident.eq(&main)? || !is_housekeeping && package != Some("joblib");
    }
    Ok(threads)
}
