//! From what a run did to each path, to what a later check must find there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::content::{Content, link_target};
use crate::event::{Access, Location, os_string};
use crate::ignored::is_ignored_file;
use crate::status::{FileType, Status};
use crate::trace::{Expected, FileFact, Trace};
use crate::{Digest, Kind, MAX_FILES, Progress};

const CHANGED: &str = "changed during the run";

#[derive(Default)]
struct History {
    /// It was named relative to the folder that the run started in.
    is_relative: bool,
    is_absolute: bool,
    /// The first answers that the run got, before it wrote there itself.
    probed: Option<Option<Status>>,
    read: Option<Status>,
    listed: Option<Digest>,
    argument: Option<Option<Status>>,
    is_read_tentative: bool,
    is_link_read: bool,
    is_written: bool,
    /// The run created it, but would have used its contents had it been there, as SQLite does with a journal.
    is_created_for_update: bool,
    is_appended: bool,
    is_removed: bool,
    has_two_listings: bool,
    /// The run saw two versions of it, or replaced the version that it read.
    is_unstable: bool,
}

impl History {
    fn add(&mut self, access: Access) {
        match access {
            Access::ReadLink => self.is_link_read = true,
            Access::Remove => {
                self.discard_contents();
                self.is_removed = true;
            }
            _ if self.is_written => {}
            Access::Write => {
                self.discard_contents();
                self.is_written = true;
            }
            Access::Update { before: None, .. } => {
                self.is_created_for_update = !self.is_removed;
                self.add(Access::Write);
            }
            Access::Update { before: Some(status), tentative } => self.add_read(status, tentative),
            Access::Read(status) if status.file_type != FileType::Folder => self.add_read(status, false),
            Access::Read(status) => self.add(Access::Probe(Some(status))),
            Access::Probe(status) => _ = self.probed.get_or_insert(status),
            Access::Argument(status) => _ = self.argument.get_or_insert(status),
            Access::List(digest) => self.has_two_listings |= *self.listed.get_or_insert(digest) != digest,
            Access::Append => self.is_appended = true,
        }
    }

    fn add_read(&mut self, status: Status, is_tentative: bool) {
        self.is_read_tentative = is_tentative && (self.read.is_none() || self.is_read_tentative);
        self.is_unstable |= self.is_appended || !self.read.get_or_insert(status).has_content_of(&status);
    }

    fn discard_contents(&mut self) {
        self.is_unstable |= self.read.take().is_some_and(|read| read.size > 0 && !self.is_read_tentative);
    }

    /// What the path must hold for a hit, and whether that is an output. An error says why nothing would do.
    fn conclude(&self, path: &Path, progress: &mut Progress<'_>) -> Result<Option<(Expected, bool)>, String> {
        let now = Status::of(path);
        let mut as_it_is = |is_output| match now {
            None => Ok(Some((Expected::Absent, is_output))),
            Some(now) if now.file_type != FileType::File => {
                Ok(Some((Expected::Exists(now.file_type), is_output)))
            }
            Some(now) => match Content::of_version(path, now, progress) {
                Ok(content) => Ok(Some((Expected::Content(content), is_output))),
                Err(error) => Err(format!("cannot be hashed: {error}")),
            },
        };
        let is_file = now.is_some_and(|now| now.file_type == FileType::File);
        if self.is_unstable {
            Err(CHANGED.into())
        } else if self.is_written && now.is_none() && !self.is_created_for_update {
            Ok(None)
        } else if self.is_written || self.is_removed {
            as_it_is(now.is_some() || !self.is_written)
        } else if let Some(read) = self.read {
            match read.file_type {
                FileType::Special => Err("is a pipe or a device, which cannot be read again".into()),
                _ if now.is_some_and(|now| now.has_content_of(&read)) => as_it_is(false),
                _ => Err(CHANGED.into()),
            }
        } else if self.is_appended {
            Ok(None)
        } else if let Some(listed) = self.listed {
            Ok(Some((Expected::Listing(listed), false)))
        } else if let Some(before) = self.argument.filter(|_| is_file) {
            as_it_is(before != now)
        } else {
            Ok(self.probed.map(|status| (Expected::probed(status), false)))
        }
    }
}

pub(crate) struct Histories {
    working_folder: PathBuf,
    /// By absolute path.
    paths: BTreeMap<PathBuf, History>,
    /// Whether a path may have been made from the name of the working folder.
    pub uses_working_folder: bool,
    is_over_limit: bool,
}

impl Histories {
    pub fn new(working_folder: PathBuf) -> Self {
        Self { working_folder, paths: BTreeMap::new(), uses_working_folder: false, is_over_limit: false }
    }

    pub fn add(&mut self, location: Location<'_>, access: Access) {
        let path = absolute(location);
        if is_ignored_file(&path) {
            return;
        }
        if self.paths.len() >= MAX_FILES && !self.paths.contains_key(&path) {
            self.is_over_limit = true;
            return;
        }
        let base = PathBuf::from(os_string(location.base));
        let is_relative = base == self.working_folder;
        self.uses_working_folder |= !is_relative && base.starts_with(&self.working_folder);
        let history = self.paths.entry(path).or_default();
        history.is_relative |= is_relative;
        history.is_absolute |= !is_relative;
        history.add(access);
    }

    pub fn rename(&mut self, from: Location<'_>, to: Location<'_>) {
        self.add(from, Access::Remove);
        self.add(to, Access::Write);
        // What the run wrote inside a folder moves with it.
        let (source, target) = (absolute(from), absolute(to));
        let is_relative = self.paths.get(&target).is_some_and(|history| history.is_relative);
        let moved: Vec<_> = self
            .inside(&source)
            .filter(|(_, history)| history.is_written)
            .filter_map(|(path, _)| Some(target.join(path.strip_prefix(&source).ok()?)))
            .collect();
        for path in moved.into_iter().filter(|path| !is_ignored_file(path)) {
            let history = self.paths.entry(path).or_default();
            history.is_relative |= is_relative;
            history.add(Access::Write);
        }
    }

    fn inside<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a History)> {
        let from_folder = self.paths.range(folder.to_path_buf()..);
        from_folder
            .take_while(move |(path, _)| path.starts_with(folder))
            .filter(move |(path, _)| *path != folder)
    }

    pub fn conclude(mut self, trace: &mut Trace, progress: &mut Progress<'_>) {
        if self.is_over_limit {
            return trace.add_untracked(Kind::Files, format!("it uses more than {MAX_FILES} files"), None);
        }
        // Paths are in order, so a temporary folder comes just before what was in it.
        let mut temporary_folder = None;
        for (path, history) in &self.paths {
            if temporary_folder.is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            if history.is_written && history.is_removed && !path.exists() {
                temporary_folder = Some(path);
            }
            self.uses_working_folder |= history.is_relative && history.is_absolute;
            let name = match path.strip_prefix(&self.working_folder) {
                Ok(name) if history.is_relative && name.as_os_str().is_empty() => Path::new("."),
                Ok(name) if history.is_relative => name,
                _ => path,
            };
            let is_own_change =
                || self.inside(path).any(|(_, it)| it.is_written || it.is_removed || it.is_appended);
            let conclusion = if history.has_two_listings && !is_own_change() {
                Err(CHANGED.into())
            } else {
                history.conclude(path, progress)
            };
            match conclusion {
                Ok(Some((expected, is_output))) => trace.files.push(FileFact {
                    path: name.into(),
                    expected,
                    link: history.is_link_read.then(|| link_target(path)),
                    is_output,
                }),
                Ok(None) => {}
                Err(problem) => {
                    trace.add_untracked(Kind::Files, format!("{} {problem}", name.display()), None)
                }
            }
        }
        if self.uses_working_folder {
            trace.working_folder = Some(self.working_folder.into());
        }
    }
}

fn absolute(location: Location<'_>) -> PathBuf {
    Path::new(&os_string(location.base)).join(os_string(location.path)).components().collect()
}
