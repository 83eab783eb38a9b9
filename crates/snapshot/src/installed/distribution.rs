//! One `.dist-info` or `.egg-info`, read as the packaging specifications describe them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Release, top_of};

/// A package's files are all written within this time of its metadata.
const LONGEST_BUILD: Duration = Duration::from_secs(3600);

pub(super) struct Distribution {
    pub path: PathBuf,
    /// Its normalised name.
    pub project: String,
    /// `None` if it was installed from a local path, whose version says nothing about its text.
    pub release: Option<Release>,
    files: Files,
}

enum Files {
    /// The modules in `RECORD` or `installed-files.txt`, each with its SHA-256 if that is given.
    Listed(BTreeMap<String, Option<Vec<u8>>>),
    /// Debian and conda keep the list to themselves, so it has to be inferred.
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
    /// `None` if it is damaged, or surely has no file under `top`.
    pub fn read(path: PathBuf, top: &str) -> Option<Self> {
        let read = |name: &str| read_text(&path.join(name));
        let lines = |name| Some(read(name)?.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>());
        let listed = match read("RECORD") {
            Some(record) => Some(record.contains(top).then(|| modules(record.lines().map(record_row)))?),
            None => lines("installed-files.txt").map(|files| {
                modules(files.iter().filter_map(|it| Some((it.strip_prefix("../")?.into(), None))))
            }),
        };
        // The oldest kind of `.egg-info` is one file.
        let metadata_path =
            ["METADATA", "PKG-INFO"].map(|name| path.join(name)).into_iter().find(|it| it.is_file());
        let metadata_path = metadata_path.unwrap_or_else(|| path.clone());
        let metadata = read_text(&metadata_path)?;
        let header = |key| metadata.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let project = normalized(header("Name:")?);
        let files = match listed {
            Some(files) => Files::Listed(files),
            None => Files::Unlisted(Hints {
                tops: lines("top_level.txt").unwrap_or_else(|| {
                    vec![top.into()].into_iter().filter(|_| is_named_for(&project, top)).collect()
                }),
                namespaces: lines("namespace_packages.txt").unwrap_or_default(),
                sources: lines("SOURCES.txt").unwrap_or_default(),
                built: modified(&metadata_path),
            }),
        };
        // A conda package keeps the path at which it was built.
        let origin =
            read("direct_url.json").filter(|_| read("INSTALLER").is_none_or(|it| it.trim() != "conda"));
        let release = release(&format!("{project} {}", header("Version:")?), origin, &files);
        Some(Self { path, project, release, files })
    }

    /// Whether `path` is in its list of files or, without a list, under one of its tops.
    pub fn lists(&self, path: &str) -> bool {
        match &self.files {
            Files::Listed(files) => files.contains_key(path),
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
            let is_later = |(built, written)| written > built + LONGEST_BUILD;
            path.ends_with(".py") && is_source(&format!("{top}/__init__.py"))
                || hints.built.zip(modified(&site.join(path))).is_some_and(is_later)
        };
        self.lists(path)
            && (is_source(path) || !is_added() && (!is_shared || is_named_after(&self.project, path)))
    }

    /// Whether a Python file differs from its recorded hash. Packagers strip and relocate compiled modules,
    /// so those may differ without having been edited.
    pub fn has_edited(&self, site: &Path, path: &str) -> bool {
        let Files::Listed(files) = &self.files else { return false };
        let hash = files.get(path).and_then(Option::as_ref).filter(|_| path.ends_with(".py"));
        hash.is_some_and(|hash| !has_hash(&site.join(path), hash))
    }

    /// Whether every module is proved to be as this distribution installed it.
    pub fn is_intact(&self, site: &Path) -> bool {
        let Files::Listed(files) = &self.files else { return false };
        files.iter().all(|(path, hash)| hash.as_ref().is_some_and(|hash| has_hash(&site.join(path), hash)))
    }
}

/// A version names one text only in an index. `origin`, the text of `direct_url.json`, is there for the rest.
fn release(version: &str, origin: Option<String>, files: &Files) -> Option<Release> {
    let Some(origin) = origin else { return Some(version.into()) };
    let origin: Value = origin.parse().unwrap_or_default();
    if origin["url"].as_str().is_some_and(|url| url.starts_with("file:")) || origin["dir_info"].is_object() {
        return None;
    }
    let archive = &origin["archive_info"];
    let hashes = archive["hashes"].as_object().into_iter().flatten();
    let hash = hashes.filter_map(|(name, hash)| Some(format!("{name}={}", hash.as_str()?))).max();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let identity = text(&origin["vcs_info"]["commit_id"]).or(hash).or_else(|| text(&archive["hash"]));
    Some(match identity.or_else(|| digest_of_record(files)) {
        Some(identity) => Release::from(&*format!("{version} {identity}")),
        None => Release::from(version)
            .doubted(format!("{version}, which was installed from a URL and has no hashes")),
    })
}

/// One digest of all the modules' recorded hashes, if each has one.
fn digest_of_record(files: &Files) -> Option<String> {
    let Files::Listed(files) = files else { return None };
    let mut hasher = blake3::Hasher::new();
    for (path, hash) in files {
        hasher.update(path.as_bytes()).update(b"\0").update(hash.as_ref()?);
    }
    Some(hasher.finalize().to_string())
}

/// A line of `RECORD` is `path,sha256=hash,size`. Only the path can need CSV's quotes.
fn record_row(line: &str) -> (String, Option<Vec<u8>>) {
    let mut fields = line.rsplitn(3, ',').skip(1);
    let (hash, path) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
    let hash = hash.strip_prefix("sha256=").and_then(|hash| URL_SAFE_NO_PAD.decode(hash).ok());
    (path.trim_matches('"').replace('\\', "/"), hash.filter(|hash| hash.len() == Sha256::output_size()))
}

/// The files that can be imported. Scripts lie outside the site, and are rewritten when they are installed.
fn modules(rows: impl Iterator<Item = (String, Option<Vec<u8>>)>) -> BTreeMap<String, Option<Vec<u8>>> {
    let is_module = |path: &str| [".py", ".so", ".pyd"].iter().any(|suffix| path.ends_with(suffix));
    rows.filter(|(path, _)| is_module(path) && !path.starts_with("../")).collect()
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

pub(super) fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

fn has_hash(file: &Path, hash: &[u8]) -> bool {
    let mut hasher = Sha256::new();
    let copied = fs::File::open(file).and_then(|mut file| std::io::copy(&mut file, &mut hasher));
    copied.is_ok() && hasher.finalize()[..] == *hash
}
