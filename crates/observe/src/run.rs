//! One observed run: a stretch of the log, summed up as a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::thread::ThreadId;

use crate::content::variable_digest;
use crate::date::Date;
use crate::event::{Access, Event, Location, os_string};
use crate::file_history::Histories;
use crate::ignored::is_ignored_variable;
use crate::log::{self, Log, Record};
use crate::status::{FileType, Status};
use crate::trace::ImportFact;
use crate::{Kind, Kinds, Progress, Trace, native, thread, unobserved};

/// A run that uses more paths than this cannot be checked again.
pub const MAX_FILES: usize = 1_000_000;

/// Whether any run is open.
pub fn is_observing() -> bool {
    log::is_open()
}

/// Counts the path as read by the open runs, if it names a file. It stands in for reads that no hook can see.
pub fn record_read(path: &Path) {
    if let Some(status) = unobserved(|| Status::of(path)).filter(|it| it.file_type == FileType::File) {
        record_path(path, Access::Read(status));
    }
}

/// Tells the open runs of something that cannot be checked again.
pub fn record_untracked(kind: Kind, what: &str) {
    log::record(Event::Untracked { kind, what, line: None });
}

pub(crate) fn record_path(path: &Path, access: Access) {
    let base = base_of(path);
    log::record(Event::File(location(&base, path), access));
}

/// Counts the files that are named on the command line of a program that runs in `folder`.
pub(crate) fn record_arguments<'a>(folder: Option<&Path>, arguments: impl IntoIterator<Item = &'a OsStr>) {
    for argument in arguments.into_iter().map(OsStr::as_encoded_bytes) {
        // One argument may be a shell's whole command, or an option such as `--input=a.csv`.
        let words = argument.split(|byte| b" \t\n=<>|;'\"".contains(byte));
        for word in words.chain([argument]).filter(|word| !word.is_empty()) {
            let path = folder.unwrap_or(Path::new("")).join(os_string(word));
            record_path(&path, Access::Argument(unobserved(|| Status::of(&path))));
        }
    }
}

/// The folder that `path` is relative to, or nothing if it is absolute.
pub(crate) fn base_of(path: &Path) -> PathBuf {
    if path.is_absolute() { PathBuf::new() } else { unobserved(std::env::current_dir).unwrap_or_default() }
}

pub(crate) fn location<'a>(base: &'a Path, path: &'a Path) -> Location<'a> {
    Location { base: base.as_os_str().as_encoded_bytes(), path: path.as_os_str().as_encoded_bytes() }
}

/// An open run. Everything that any thread meets until it is finished or dropped belongs to it.
pub struct Run {
    log: Option<(&'static Log, u64)>,
    process: u32,
    thread: ThreadId,
    was_unobserved: bool,
    working_folder: PathBuf,
    environment: BTreeMap<OsString, OsString>,
    date: Date,
    /// Threads that only do a host's housekeeping, by [`thread::id`].
    pub(crate) ignored_threads: Vec<u32>,
}

impl Run {
    /// Starts observing. The first run installs the hooks.
    pub fn start() -> Self {
        let was_unobserved = thread::set_unobserved(true);
        native::hook_loaded_libraries();
        let run = Self {
            process: std::process::id(),
            thread: std::thread::current().id(),
            was_unobserved,
            working_folder: std::env::current_dir().unwrap_or_default(),
            environment: std::env::vars_os().collect(),
            date: Date::today(),
            ignored_threads: Vec::new(),
            log: Log::open(),
        };
        thread::open_run();
        thread::set_unobserved(false);
        run
    }

    /// Stops observing, and hashes the files that the run used, unless files are `trusted`.
    pub fn finish(self, trusted: Kinds, progress: &mut Progress<'_>) -> Trace {
        self.trace(trusted, progress)
    }

    /// Visits the run's events so far. Returns false if some were lost.
    pub(crate) fn events(&self, mut visit: impl FnMut(Event<'_>, u32)) -> bool {
        let Some((log, start)) = self.log else { return false };
        log.read(start, |Record { process, thread, event }| {
            if (process == self.process || log.owner == self.process)
                && !self.ignored_threads.contains(&thread)
            {
                visit(event, process);
            }
        })
    }

    /// The value that a variable had when the run started.
    pub(crate) fn variable(&self, name: &OsString) -> Option<crate::Digest> {
        self.environment.get(name).map(|value| variable_digest(name, value))
    }

    pub(crate) fn trace(&self, trusted: Kinds, progress: &mut Progress<'_>) -> Trace {
        unobserved(|| self.summarize(trusted, progress))
    }

    fn summarize(&self, trusted: Kinds, progress: &mut Progress<'_>) -> Trace {
        let mut trace = Trace::default();
        let mut files = Histories::new(self.working_folder.clone());
        let (mut variables, mut imports, mut tasks) = (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
        let is_complete = self.events(|event, _| match event {
            Event::File(..) | Event::Rename(..) if trusted.contains(Kind::Files) => {}
            Event::File(location, access) => files.add(location, access),
            Event::Rename(from, to) => files.rename(from, to),
            Event::WorkingFolder => files.uses_working_folder = true,
            Event::Variable(name) if is_ignored_variable(name) => {}
            Event::Variable(name) => _ = variables.insert(os_string(name)),
            Event::Date { is_utc } => {
                let date = trace.date.get_or_insert(Date { utc: None, ..self.date });
                date.utc = date.utc.or(self.date.utc.filter(|_| is_utc));
            }
            Event::Import { module, attribute, key, process } => {
                // Later keys from the same process show what the run itself did to the module.
                imports.entry((module.to_owned(), attribute.map(str::to_owned), process)).or_insert(key);
            }
            Event::Generator(..) => {}
            Event::TaskSent(task) => _ = tasks.insert(task),
            Event::TaskReturned(task) => _ = tasks.remove(&task),
            Event::Untracked { kind, what, line } => {
                trace.add_untracked(kind, what.into(), line.map(|(file, line)| (file.into(), line)));
            }
        });
        if trusted.contains(Kind::Files) {
            trace.add_untracked(Kind::Files, "its files were trusted, and not recorded".into(), None);
        } else if is_complete {
            files.conclude(&mut trace, progress);
        }
        if !is_complete {
            trace.add_untracked(Kind::Files, "there was no room to record all that it used".into(), None);
        }
        if !tasks.is_empty() {
            trace.add_untracked(Kind::Processes, "a worker did not report what it used".into(), None);
        }
        for name in variables {
            let digest = self.variable(&name);
            trace.variables.push((name, digest));
        }
        let imports =
            imports.into_iter().map(|((module, attribute, _), key)| ImportFact { module, attribute, key });
        trace.imports = imports.collect();
        trace.imports.dedup();
        trace
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.thread == std::thread::current().id() {
            thread::close_run();
            thread::set_unobserved(self.was_unobserved);
        }
        if let Some((log, _)) = self.log.filter(|_| self.process == std::process::id()) {
            log.close();
        }
    }
}
