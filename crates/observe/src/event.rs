//! What hooks report. An event borrows its text, so a hook can make one without allocating.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::status::Status;
use crate::{Digest, Kind};

pub(crate) const USES_NETWORK: &str = "it uses the network";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Event<'a> {
    File(#[serde(borrow)] Location<'a>, Access),
    Rename(#[serde(borrow)] Location<'a>, #[serde(borrow)] Location<'a>),
    WorkingFolder,
    Variable(&'a [u8]),
    Date {
        is_utc: bool,
    },
    /// A module, or one attribute of it, was found by a computed name. `key` is `None` if it is not there.
    Import {
        module: &'a str,
        attribute: Option<&'a str>,
        key: Option<Digest>,
        process: u32,
    },
    Generator(u8, GeneratorUse),
    /// Work went to another process, which must report back under this number.
    TaskSent(u64),
    TaskReturned(u64),
    Untracked {
        kind: Kind,
        what: &'a str,
        line: Option<(&'a str, u32)>,
    },
}

/// A path as the program gave it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Location<'a> {
    /// The folder that `path` is relative to. Empty for an absolute path.
    pub base: &'a [u8],
    pub path: &'a [u8],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Access {
    /// Asked whether it exists, or for its size or times.
    Probe(Option<Status>),
    /// Asked whether it is a link, or where it leads.
    ReadLink,
    Read(Status),
    /// Opened for reading and writing with its contents kept. HDF5 does that, without reading, just before it
    /// truncates a file; such an open is `tentative`.
    Update {
        before: Option<Status>,
        tentative: bool,
    },
    List(Digest),
    Write,
    Append,
    Remove,
    /// Named on the command line of a program that a library started.
    Argument(Option<Status>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum GeneratorUse {
    /// Its module was imported, and left it in this state.
    Loaded(Digest),
    /// An import drew from it, which does not count.
    Imported { before: Digest, after: Digest },
    /// It is about to be seeded, and is in this state.
    Seeding(Digest),
    /// Its state was used in a way that did not change it.
    Consulted,
}

#[cfg(unix)]
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}

#[cfg(not(unix))]
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}
