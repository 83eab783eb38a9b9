//! The folder of one function.
//!
//! ```text
//! livescope-store-2/<function>/key-<key>/<entry>/    one result, with its record
//! livescope-store-2/<function>/last-<arguments>      the key that these arguments were last stored under
//! ```
//!
//! One key has an entry for each set of outside inputs that it ran with. An entry is written under another name
//! and then renamed, so it appears whole or not at all. joblib evicts any folder whose name starts with 32
//! hexadecimal digits, which are just the entries, finished or not.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;
use std::{fs, io};

use livescope_observe::{Digest, STORE_FOLDER};

use crate::entry::{Entry, Origin, RECORD, digest_of};

pub(crate) const KEY_PREFIX: &str = "key-";
pub(crate) const POINTER_PREFIX: &str = "last-";
pub(crate) const UNFINISHED_SUFFIX: &str = ".partial";

/// An entry's name starts with this many digits for the states of generators that it needs.
pub(crate) const STATE_DIGITS: usize = 16;

const MAX_NAME_BYTES: usize = 120;

pub(crate) struct FunctionFolder {
    pub path: PathBuf,
    /// The path inside the store.
    pub id: PathBuf,
}

impl FunctionFolder {
    pub fn new(store: &Path, function: &str) -> Self {
        let is_safe = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '.';
        let mut name: String = function.chars().map(|it| if is_safe(it) { it } else { '-' }).collect();
        name.truncate(MAX_NAME_BYTES);
        // The name must not be a special one, nor look like an entry to joblib.
        if name.starts_with('.') || name.get(..32).is_some_and(is_hex) {
            name.insert(0, '_');
        }
        let id = Path::new(STORE_FOLDER).join(name);
        Self { path: store.join(&id), id }
    }

    pub fn key_folder(&self, key: &Digest) -> PathBuf {
        self.path.join(format!("{KEY_PREFIX}{}", hex(key)))
    }

    pub fn remember_key(&self, origin: &Origin, arguments: &Digest, key: &Digest) -> io::Result<()> {
        fs::write(self.pointer(origin, Some(arguments)), hex(key))?;
        fs::write(self.pointer(origin, None), hex(key))
    }

    /// The key that was last stored for these arguments, or with `None` for any. It only serves explanations.
    pub fn last_key(&self, origin: &Origin, arguments: Option<&Digest>) -> Option<Digest> {
        read_pointer(&self.pointer(origin, arguments))
    }

    fn pointer(&self, origin: &Origin, arguments: Option<&Digest>) -> PathBuf {
        self.path.join(format!("{POINTER_PREFIX}{}", hex(&digest_of(&(origin, arguments))[..16])))
    }

    /// Removes the entries that came from this function's source, and any other that its present code would hit.
    pub fn clear(&self, origin: &Origin, code: &Digest) {
        for folder in children(&self.path).iter().flat_map(|key| children(key)) {
            let is_own = |entry: Entry| {
                entry.origin == *origin || entry.code == *code && entry.origin.name == origin.name
            };
            if Entry::read(&folder).is_some_and(is_own) {
                let _ = remove_entry(&folder);
            }
        }
        crate::inventory::tidy_function(&self.path);
    }
}

pub(crate) fn read_pointer(file: &Path) -> Option<Digest> {
    blake3::Hash::from_hex(fs::read(file).ok()?).ok().map(Into::into)
}

/// A folder in which an entry is being written. It is removed unless it is published.
pub(crate) struct Draft {
    pub path: PathBuf,
}

impl Draft {
    pub fn new(key_folder: &Path) -> io::Result<Self> {
        let path = unfinished_name(key_folder);
        // Pruning may remove the key's folder between the two steps of the first try.
        fs::create_dir_all(&path).or_else(|_| fs::create_dir_all(&path))?;
        Ok(Self { path })
    }

    /// Writes the record, and gives the entry its final name. It replaces an entry of that name, unless another
    /// process made that one while this run went on: a reference to it may be in use by now.
    pub fn publish(self, entry: &Entry, name: &str, run_start: SystemTime) -> io::Result<PathBuf> {
        fs::write(self.path.join(RECORD), entry.to_bytes())?;
        let target = self.path.with_file_name(name);
        let is_concurrent =
            || Entry::read(&target).is_some_and(|it| (run_start..=SystemTime::now()).contains(&it.created));
        if fs::rename(&self.path, &target).is_err() && !is_concurrent() {
            let _ = remove_entry(&target);
            if let Err(error) = fs::rename(&self.path, &target)
                && !target.exists()
            {
                return Err(error);
            }
        }
        Ok(target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Replaces the record of a published entry.
pub(crate) fn rewrite_record(folder: &Path, entry: &Entry) -> io::Result<()> {
    let draft = unfinished_name(folder);
    fs::write(&draft, entry.to_bytes())?;
    fs::rename(draft, folder.join(RECORD))
}

/// The entry is renamed first, so that nobody finds a part of it.
pub(crate) fn remove_entry(folder: &Path) -> io::Result<()> {
    let doomed = unfinished_name(folder.parent().unwrap_or(folder));
    fs::rename(folder, &doomed)?;
    fs::remove_dir_all(doomed)
}

fn unfinished_name(parent: &Path) -> PathBuf {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let unique = digest_of(&(std::process::id(), SystemTime::now(), COUNT.fetch_add(1, Relaxed)));
    parent.join(format!("{}{UNFINISHED_SUFFIX}", hex(&unique[..16])))
}

/// The finished entries of one key, in no order.
pub(crate) fn entry_folders(key_folder: &Path) -> Vec<PathBuf> {
    let mut folders = children(key_folder);
    folders.retain(|folder| is_hex(name_of(folder)));
    folders
}

pub(crate) fn sort_newest_first(folders: &mut [PathBuf]) {
    if folders.len() > 1 {
        folders.sort_by_cached_key(|folder| {
            std::cmp::Reverse(fs::metadata(folder).and_then(|it| it.modified()).ok())
        });
    }
}

pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()).collect()
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(crate) fn is_hex(name: &str) -> bool {
    name.len() >= 32 && name.bytes().all(|it| it.is_ascii_hexdigit())
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
