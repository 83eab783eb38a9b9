//! One `.dist-info` or `.egg-info`, read as the packaging specifications describe them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::Release;
use crate::record::Record;
use crate::requirements::{Requirement, normalized};
use crate::sites::top_of;

/// A package's files are assumed to be written within this time of its metadata.
const MAX_BUILD_TIME: Duration = Duration::from_secs(3600);

pub(super) struct Distribution {
    pub path: PathBuf,
    /// Its normalised name.
    pub project: String,
    pub version: String,
    pub release: Release,
    /// Whether it is editable or was installed from a local path. Its code is then the user's.
    pub is_local: bool,
    pub requirements: Vec<Requirement>,
    files: Files,
}

enum Files {
    /// From `RECORD` or `installed-files.txt`.
    Listed(Record),
    /// Debian and conda may ship no list of files, so it has to be inferred.
    Unlisted(Hints),
}

struct Hints {
    /// From `top_level.txt`, or else the project's name.
    tops: Vec<String>,
    /// From `namespace_packages.txt`.
    namespaces: Vec<String>,
    /// From `SOURCES.txt`: the files that it was built from, under paths that may have a prefix.
    sources: Vec<String>,
    built: Option<SystemTime>,
}

impl Distribution {
    /// `None` if it is damaged, or if `top` is given and it surely has no file under that.
    pub fn read(path: PathBuf, top: Option<&str>) -> Option<Self> {
        let read = |name: &str| read_text(&path.join(name));
        let lines = |name| Some(read(name)?.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>());
        let listed = match read("RECORD") {
            Some(record) if top.is_some_and(|top| !record.contains(top)) => return None,
            Some(record) => Some(Record::parse(&record)),
            None => lines("installed-files.txt")
                .map(|files| Record::of(files.iter().filter_map(|it| Some((it.strip_prefix("../")?, ""))))),
        };
        // The oldest kind of `.egg-info` is one file.
        let metadata_path =
            ["METADATA", "PKG-INFO"].map(|name| path.join(name)).into_iter().find(|it| it.is_file());
        let metadata_path = metadata_path.unwrap_or_else(|| path.clone());
        let metadata = read_text(&metadata_path)?;
        let project = normalized(headers(&metadata, "Name").next()?);
        let version = headers(&metadata, "Version").next()?.to_owned();
        let mut requirements: Vec<_> = headers(&metadata, "Requires-Dist").map(Requirement::parse).collect();
        if requirements.is_empty() {
            requirements = Requirement::parse_egg_file(&read("requires.txt").unwrap_or_default());
        }
        let files = match listed {
            Some(record) => Files::Listed(record),
            None => Files::Unlisted(Hints {
                tops: lines("top_level.txt").unwrap_or_else(|| {
                    let top = top.map_or_else(|| project.replace('-', "_"), str::to_owned);
                    if is_named_for(&project, &top) { vec![top] } else { Vec::new() }
                }),
                namespaces: lines("namespace_packages.txt").unwrap_or_default(),
                sources: lines("SOURCES.txt").unwrap_or_default(),
                built: modified(&metadata_path),
            }),
        };
        // A conda package keeps the path at which it was built.
        let origin =
            read("direct_url.json").filter(|_| read("INSTALLER").is_none_or(|it| it.trim() != "conda"));
        let origin = origin.map(|text| text.parse::<Value>().unwrap_or_default());
        let is_local = origin.as_ref().is_some_and(|origin| {
            origin["url"].as_str().is_some_and(|url| url.starts_with("file:"))
                || origin["dir_info"].is_object()
        });
        let release = release(&format!("{project} {version}"), origin.as_ref(), &files);
        Some(Self { path, project, version, release, is_local, requirements, files })
    }

    /// Whether it has a hash for each of its modules.
    pub fn has_hashes(&self) -> bool {
        matches!(&self.files, Files::Listed(record) if record.digest.is_some())
    }

    /// Whether `path` is in its list of files or, without a list, under one of its tops.
    pub fn lists(&self, path: &str) -> bool {
        match &self.files {
            Files::Listed(record) => record.lists(path),
            Files::Unlisted(hints) => hints.tops.iter().any(|top| top == top_of(path)),
        }
    }

    /// Whether it installed the file at `path` in `site`.
    pub fn claims(&self, site: &Path, path: &str) -> bool {
        let Files::Unlisted(hints) = &self.files else { return self.lists(path) };
        let top = top_of(path);
        let is_source = |path: &str| {
            let mut prefixes = hints.sources.iter().filter_map(|source| source.strip_suffix(path));
            prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('/'))
        };
        // Anyone may add to a namespace package, so there the project's name has to match the path.
        let is_shared = hints.namespaces.iter().any(|name| name == top)
            || path.contains('/') && !site.join(top).join("__init__.py").is_file();
        let is_added = || {
            let is_later = |(built, written)| written > built + MAX_BUILD_TIME;
            path.ends_with(".py") && is_source(&format!("{top}/__init__.py"))
                || hints.built.zip(modified(&site.join(path))).is_some_and(is_later)
        };
        self.lists(path)
            && (is_source(path) || !is_added() && (!is_shared || is_named_after(&self.project, path)))
    }

    /// Whether a Python file differs from its recorded hash. Packagers strip and relocate compiled modules,
    /// so those may differ without having been edited.
    pub fn has_edited(&self, site: &Path, path: &str) -> bool {
        let Files::Listed(record) = &self.files else { return false };
        path.ends_with(".py") && record.hash(path).is_some_and(|hash| !hash.matches(&site.join(path)))
    }

    /// Whether every module is proved to be as this distribution installed it.
    pub fn is_intact(&self, site: &Path) -> bool {
        matches!(&self.files, Files::Listed(record) if record.is_intact(site))
    }
}

/// The values of a field of the metadata. An empty line ends the fields.
fn headers<'a>(metadata: &'a str, field: &'a str) -> impl Iterator<Item = &'a str> {
    let fields = metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    fields.filter(move |(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value.trim())
}

/// A wheel can be rebuilt under the same version, so the recorded hashes count too. `origin` is the content of
/// `direct_url.json`, which only an install from a URL or a path has.
fn release(version: &str, origin: Option<&Value>, files: &Files) -> Release {
    let recorded = match files {
        Files::Listed(record) => record.digest.map(|digest| short(&digest)),
        Files::Unlisted(_) => None,
    };
    let source = origin.and_then(|origin| {
        let archive = &origin["archive_info"];
        let hashes = archive["hashes"].as_object().into_iter().flatten();
        let hash = hashes.filter_map(|(name, hash)| Some(format!("{name}={}", hash.as_str()?))).max();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        text(&origin["vcs_info"]["commit_id"]).or(hash).or_else(|| text(&archive["hash"]))
    });
    let parts: Vec<_> = [Some(version.to_owned()), source, recorded].into_iter().flatten().collect();
    let release = Release::from(&*parts.join(" "));
    if origin.is_some() && parts.len() == 1 {
        return release.doubted(format!("{version}, which was installed from a URL and has no hashes"));
    }
    release
}

/// The first 64 bits, in hexadecimal. They only have to tell apart the builds of one version.
pub(crate) fn short(digest: &blake3::Hash) -> String {
    digest.to_hex()[..16].to_owned()
}

/// Whether `top` is the project's name or its first word, as `zope` is for `zope.interface`.
fn is_named_for(project: &str, top: &str) -> bool {
    format!("{project}-").starts_with(&format!("{}-", normalized(top)))
}

/// Whether a package on the path, below its top, ends in the project's name: `lazr/uri/...` does for
/// `lazr.uri`, and `google/protobuf/...` for `protobuf`.
fn is_named_after(project: &str, path: &str) -> bool {
    let ends = path.match_indices(['/', '.']).map(|(end, _)| end).skip(1);
    let mut packages = ends.map(|end| format!("-{}", normalized(&path[..end]).replace('/', "-")));
    packages.any(|package| package.ends_with(&format!("-{project}")))
}

fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
