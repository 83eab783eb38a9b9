//! What one run met outside the program.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::content::{Content, digest_of, encode, link_target, listing, variable_digest};
use crate::date::Date;
use crate::event::{Access, Event};
use crate::run::record_path;
use crate::status::{FileType, Status, Time};
use crate::{Digest, Kind, Kinds, Progress, log, unobserved};

/// The first byte of an encoded trace. Raise it when the layout of these types changes.
const FORMAT: u8 = 1;

/// More would not help to find the cause.
const MAX_UNTRACKED_PER_KIND: usize = 20;

/// What one run met outside the program. It holds names and digests, never contents or values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub(crate) working_folder: Option<OsString>,
    pub(crate) files: Vec<FileFact>,
    /// `None` for a variable that was not set.
    pub(crate) variables: Vec<(OsString, Option<Digest>)>,
    pub(crate) date: Option<Date>,
    pub(crate) imports: Vec<ImportFact>,
    pub(crate) generators: Vec<(u8, GeneratorStart)>,
    pub(crate) untracked: Vec<Untracked>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileFact {
    /// If it is relative, then to the working folder at the time of the check.
    pub path: OsString,
    pub expected: Expected,
    /// If the run asked: where the link leads, or `None` if it is not a link.
    pub link: Option<Option<Digest>>,
    pub is_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Expected {
    Absent,
    Exists(FileType),
    /// The run only called `stat`, and may have used any part of the answer.
    Metadata {
        size: u64,
        modified: Time,
    },
    Content(Content),
    Listing(Digest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ImportFact {
    pub module: String,
    pub attribute: Option<String>,
    /// `None` if it was not found.
    pub key: Option<Digest>,
}

/// What a run needs of a global generator of random numbers that it used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum GeneratorStart {
    /// Nothing: the run seeds it first.
    Reseeded,
    /// Nobody has seeded it, so any sample is as good as another.
    NeverSeeded,
    State(Digest),
}

/// Something that a run met and that cannot be checked again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Untracked {
    /// What the user would have to vouch for.
    pub kind: Kind,
    /// What happened, such as "it connects to the network".
    pub what: String,
    /// The file and line of the user's code that led to it. Native code has none.
    pub line: Option<(String, u32)>,
}

impl fmt::Display for Untracked {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.line {
            Some((file, line)) => write!(formatter, "{} (at {file}:{line})", self.what),
            None => formatter.write_str(&self.what),
        }
    }
}

impl Expected {
    pub fn probed(status: Option<Status>) -> Self {
        match status {
            None => Self::Absent,
            Some(Status { file_type: FileType::File, size, modified, .. }) => {
                Self::Metadata { size, modified }
            }
            Some(status) => Self::Exists(status.file_type),
        }
    }
}

impl FileFact {
    fn change(&self, progress: &mut Progress<'_>) -> Option<&'static str> {
        let path = Path::new(&self.path);
        if self.link.is_some_and(|target| target != link_target(path)) {
            return Some("link changed");
        }
        let Some(now) = Status::of(path) else {
            return (self.expected != Expected::Absent).then_some("no longer exists");
        };
        let (is_same, change) = match self.expected {
            Expected::Absent => (false, "now exists"),
            Expected::Exists(file_type) => (file_type == now.file_type, "is another kind of file"),
            Expected::Metadata { .. } => {
                (self.expected == Expected::probed(Some(now)), "size or time changed")
            }
            Expected::Content(content) => (content.find_in(path, now, progress).is_some(), "content changed"),
            Expected::Listing(digest) => (listing(path) == Some(digest), "listing changed"),
        };
        (!is_same).then_some(change)
    }

    fn replay(&self) {
        let path = Path::new(&self.path);
        let access = match self.expected {
            Expected::Absent if self.is_output => Access::Remove,
            _ if self.is_output => Access::Write,
            Expected::Absent => Access::Probe(None),
            Expected::Content(content) => Access::Read(content.status),
            Expected::Listing(digest) => Access::List(digest),
            Expected::Exists(_) | Expected::Metadata { .. } => Access::Probe(unobserved(|| Status::of(path))),
        };
        record_path(path, access);
        if self.link.is_some() {
            record_path(path, Access::ReadLink);
        }
    }
}

impl Trace {
    /// What cannot be checked again. A trace that has any is never current, unless its kind is trusted.
    pub fn untracked(&self) -> &[Untracked] {
        &self.untracked
    }

    /// What a run would now meet differently, leaving out the `trusted` kinds.
    ///
    /// Modules and generators need the interpreter; `cpython::changes` checks those too.
    pub fn changes(&self, trusted: Kinds, progress: &mut Progress<'_>) -> Vec<String> {
        self.first_changes(trusted, usize::MAX, progress)
    }

    pub(crate) fn first_changes(
        &self,
        trusted: Kinds,
        limit: usize,
        progress: &mut Progress<'_>,
    ) -> Vec<String> {
        unobserved(|| {
            let untracked = self.untracked.iter().filter(|it| !trusted.contains(it.kind));
            let mut changes: Vec<_> = untracked.map(|it| format!("cannot be checked: {it}")).collect();
            if !trusted.contains(Kind::Date) && self.date.is_some_and(|date| !date.is_today()) {
                changes.push("the date changed".into());
            }
            for (name, digest) in self.variables.iter().filter(|_| !trusted.contains(Kind::Environment)) {
                if std::env::var_os(name).map(|value| variable_digest(name, &value)) != *digest {
                    changes.push(format!("environment variable {} changed", name.display()));
                }
            }
            if trusted.contains(Kind::Files) {
                return changes;
            }
            if let Some(folder) = &self.working_folder
                && std::env::current_dir().unwrap_or_default() != *folder
            {
                changes.push(format!("the working folder is no longer {}", folder.display()));
            }
            for fact in &self.files {
                if changes.len() >= limit {
                    break;
                }
                if let Some(change) = fact.change(progress) {
                    let role = if fact.is_output { " since the run wrote it" } else { "" };
                    changes.push(format!("{}: {change}{role}", fact.path.display()));
                }
            }
            changes
        })
    }

    /// Whether the run used files of at least this many bytes in all.
    pub fn has_file_bytes(&self, least: u64) -> bool {
        let size =
            |fact: &FileFact| if let Expected::Content(content) = fact.expected { content.size() } else { 0 };
        self.files.iter().map(size).fold(0, u64::saturating_add) >= least
    }

    /// Notes the present times of files that were saved again with the same bytes, so that later checks need
    /// not read them. Returns how many bytes that spares.
    pub fn refresh(&mut self, progress: &mut Progress<'_>) -> u64 {
        let mut spared = 0;
        unobserved(|| {
            for fact in &mut self.files {
                let path = Path::new(&fact.path);
                if let Expected::Content(content) = &mut fact.expected
                    && let Some(now) = Status::of(path).and_then(|now| content.find_in(path, now, progress))
                    && now != *content
                {
                    spared += now.size();
                    *content = now;
                }
            }
        });
        spared
    }

    /// Tells the open runs what this one met, as if it had run again. [`refresh`](Self::refresh) it first.
    pub fn replay(&self) {
        if !log::is_recording() {
            return;
        }
        self.files.iter().for_each(FileFact::replay);
        if self.working_folder.is_some() {
            log::record(Event::WorkingFolder);
        }
        for (name, _) in &self.variables {
            log::record(Event::Variable(name.as_encoded_bytes()));
        }
        if let Some(date) = self.date {
            log::record(Event::Date { is_utc: date.utc.is_some() });
        }
        for ImportFact { module, attribute, key } in &self.imports {
            let process = std::process::id();
            log::record(Event::Import { module, attribute: attribute.as_deref(), key: *key, process });
        }
        for Untracked { kind, what, line } in &self.untracked {
            let line = line.as_ref().map(|(file, line)| (&**file, *line));
            log::record(Event::Untracked { kind: *kind, what, line });
        }
    }

    /// This trace without the files that the run wrote and the generators that it moved on.
    pub fn inputs(&self) -> Self {
        let files = self.files.iter().filter(|fact| !fact.is_output).cloned().collect();
        Self { files, generators: Vec::new(), ..self.clone() }
    }

    /// Equal for two runs that met the same, even if their files have other times or inodes.
    pub fn digest(&self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        for FileFact { path, expected, link, is_output } in &self.files {
            hasher.update(&encode(&(path, link, is_output)));
            match expected {
                Expected::Content(content) => hasher.update(&content.digest),
                other => hasher.update(&encode(other)),
            };
        }
        let untracked: Vec<_> = self.untracked.iter().map(|it| it.kind).collect();
        let rest =
            (&self.working_folder, &self.variables, self.date, &self.imports, &self.generators, untracked);
        hasher.update(&digest_of(&rest)).finalize().into()
    }

    /// The trace as bytes, for [`from_bytes`](Self::from_bytes).
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&(FORMAT, self))
    }

    /// `None` if the bytes are not a trace.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
    }

    pub(crate) fn add_untracked(&mut self, kind: Kind, what: String, line: Option<(String, u32)>) {
        // The native hooks report again, with no line, what the interpreter has already reported.
        let is_known = |it: &Untracked| it.what == what && (line.is_none() || it.line == line);
        let count = self.untracked.iter().filter(|it| it.kind == kind).count();
        if count < MAX_UNTRACKED_PER_KIND && !self.untracked.iter().any(is_known) {
            self.untracked.push(Untracked { kind, what, line });
        }
    }
}
