//! What the interpreter's audit events tell: sockets, programs, and files where no native hook sees them.

use std::ffi::{CStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use livescope_runtime::intercept::{AuditHook, add_audit_hook};
use livescope_runtime::{enter, unless_raised};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::stack::{self, Author, record_untracked};
use super::{generators, imports};
use crate::content::listing;
use crate::event::{Access, Event, USES_NETWORK};
use crate::run::{base_of, location, record_arguments, record_path};
use crate::status::Status;
use crate::{Kind, log, sees_native_code, thread, unobserved};

/// Packages that start a program for their caller, not for themselves.
const LAUNCHERS: [&str; 17] = [
    "subprocess",
    "os",
    "pty",
    "asyncio",
    "concurrent",
    "multiprocessing",
    "threading",
    "contextlib",
    "joblib",
    "sh",
    "plumbum",
    "pexpect",
    "ptyprocess",
    "invoke",
    "git",
    "IPython",
    "ipykernel",
];

type Arguments<'py> = Bound<'py, PyTuple>;
type Handler = fn(&Arguments<'_>) -> PyResult<()>;

pub(super) fn install(py: Python<'_>) -> PyResult<()> {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, SeqCst) { Ok(()) } else { add_audit_hook::<Hook>(py) }
}

struct Hook;

impl AuditHook for Hook {
    fn wants(event: &CStr) -> bool {
        log::is_open() && handler(event).is_some() && log::is_recording()
    }

    fn handle(event: &CStr, arguments: &Arguments<'_>) -> PyResult<()> {
        enter()?;
        let Some(handler) = handler(event) else { return Ok(()) };
        // Bad arguments are for the audited function to refuse.
        unless_raised(arguments.py(), handler(arguments)).map(drop)
    }
}

fn handler(event: &CStr) -> Option<Handler> {
    Some(match event.to_bytes() {
        b"socket.connect" | b"socket.sendto" | b"http.client.send" => {
            |it| untracked(it, Kind::Network, USES_NETWORK)
        }
        b"builtins.input" => |it| untracked(it, Kind::Files, "it reads standard input"),
        b"subprocess.Popen" => |it| started(&it.get_item(1)?, path(&it.get_item(2)?).ok()),
        b"os.posix_spawn" | b"os.exec" => |it| started(&it.get_item(1)?, None),
        b"os.spawn" => |it| started(&it.get_item(2)?, None),
        b"os.system" | b"os.startfile" => |it| started(&it.get_item(0)?, None),
        b"os.fork" | b"os.forkpty" => forked,
        b"pickle.find_class" => |it| imports::found_class(&it.get_item(0)?, &it.get_item(1)?),
        b"os.listdir" | b"os.scandir" => listed,
        _ if sees_native_code() => return None,
        b"open" => opened,
        b"sqlite3.connect" => |it| accessed(it, |before| Access::Update { before, tentative: false }),
        b"os.mkdir" => |it| accessed(it, |_| Access::Write),
        b"os.remove" | b"os.rmdir" => |it| accessed(it, |_| Access::Remove),
        b"os.rename" => renamed,
        _ => return None,
    })
}

fn untracked(arguments: &Arguments<'_>, kind: Kind, what: &str) -> PyResult<()> {
    record_untracked(arguments.py(), kind, what);
    Ok(())
}

fn path(given: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    given.py().import("os")?.call_method1("fsdecode", (given,))?.extract()
}

fn started(command: &Bound<'_, PyAny>, folder: Option<PathBuf>) -> PyResult<()> {
    let py = command.py();
    let starter =
        stack::frames(py).find(|frame| frame.author == Author::User || !LAUNCHERS.contains(&frame.package()));
    if starter.is_none_or(|frame| frame.author == Author::User) {
        record_untracked(py, Kind::Processes, "it starts a program");
        return Ok(());
    }
    let is_list = command.is_instance_of::<PyList>() || command.is_instance_of::<PyTuple>();
    // The first word is the program itself.
    let words =
        if is_list { command.try_iter()?.skip(1).collect::<PyResult<_>>()? } else { vec![command.clone()] };
    let words: Vec<OsString> = words.iter().map(|word| Ok(path(word)?.into())).collect::<PyResult<_>>()?;
    record_arguments(folder.as_deref(), words.iter().map(|word| &**word));
    Ok(())
}

/// A forked child writes to its parent's log, and draws from a copy of its generators.
fn forked(arguments: &Arguments<'_>) -> PyResult<()> {
    if !log::is_owner() {
        record_untracked(arguments.py(), Kind::Processes, "it forks inside a process that was itself forked");
    }
    generators::forked();
    Ok(())
}

fn listed(arguments: &Arguments<'_>) -> PyResult<()> {
    // A search for installed packages lists every folder on `sys.path`, the script's own included.
    let is_search = stack::frames(arguments.py())
        .next()
        .is_some_and(|frame| frame.package().starts_with("importlib") || frame.package() == "pkg_resources");
    if sees_native_code() {
        thread::set_skip_listing(is_search);
    } else if !is_search {
        let given = arguments.get_item(0)?;
        let folder = if given.is_none() { ".".into() } else { path(&given)? };
        record_path(&folder, unobserved(|| listing(&folder)).map_or(Access::Probe(None), Access::List));
    }
    Ok(())
}

fn accessed(arguments: &Arguments<'_>, access: impl FnOnce(Option<Status>) -> Access) -> PyResult<()> {
    let path = path(&arguments.get_item(0)?)?;
    record_path(&path, access(unobserved(|| Status::of(&path))));
    Ok(())
}

fn opened(arguments: &Arguments<'_>) -> PyResult<()> {
    let (os, flags) = (arguments.py().import("os")?, arguments.get_item(2)?.extract::<i32>()?);
    let has =
        |name| os.getattr(name).and_then(|flag| flag.extract()).is_ok_and(|flag: i32| flags & flag != 0);
    accessed(arguments, |before| match before {
        _ if has("O_TRUNC") || has("O_EXCL") => Access::Write,
        _ if has("O_WRONLY") && has("O_APPEND") => Access::Append,
        _ if has("O_WRONLY") => Access::Write,
        Some(status) => Access::Read(status),
        None if has("O_CREAT") => Access::Update { before, tentative: false },
        None => Access::Probe(None),
    })
}

fn renamed(arguments: &Arguments<'_>) -> PyResult<()> {
    let (from, to) = (path(&arguments.get_item(0)?)?, path(&arguments.get_item(1)?)?);
    let bases = [&from, &to].map(|path| base_of(Path::new(path)));
    log::record(Event::Rename(location(&bases[0], &from), location(&bases[1], &to)));
    Ok(())
}
