//! Listing and pruning a store, without loading any result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use livescope_observe::STORE_FOLDER;

use crate::entry::{Entry, OUTPUT};
use crate::store::{KEY_PREFIX, POINTER_PREFIX, STATE_DIGITS, UNFINISHED_SUFFIX};
use crate::store::{children, entry_folders, hex, is_hex, name_of, read_pointer, remove_entry};

/// An unfinished entry that nobody has written to for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// livescope 0.2 named an entry by its key. joblib's own have 32 digits, and are left alone.
const OLD_KEY_DIGITS: usize = 64;

/// One stored result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredEntry {
    /// The entry's folder.
    pub folder: PathBuf,
    /// The function's qualified name.
    pub function: String,
    /// The file or notebook that defines it. Entries of 0.2 and damaged ones do not say.
    pub source: Option<String>,
    /// The size of all its files.
    pub bytes: u64,
    /// When it was last loaded, as far as the file system notes that, or else stored.
    pub last_use: SystemTime,
    /// How long the run took.
    pub duration: Option<Duration>,
    /// It is from 0.2, its record is damaged, or a newer entry has the same arguments.
    pub is_obsolete: bool,
}

/// The entries of one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionSummary {
    /// Its qualified name.
    pub function: String,
    /// The file or notebook that defines it.
    pub source: Option<String>,
    /// How many entries it has.
    pub entries: usize,
    /// How many of them [`prune`] would remove.
    pub obsolete: usize,
    /// Their size.
    pub bytes: u64,
    /// The latest use of any of them.
    pub last_use: SystemTime,
    /// The mean time of the runs.
    pub saved_per_hit: Duration,
}

/// `Memory` adds `joblib` to a location that is a string, and nothing to one that is a path.
fn roots(folder: &Path) -> [PathBuf; 2] {
    [folder.join("joblib"), folder.into()]
}

/// The entries in the folder that was given to `Memory`.
pub fn scan(folder: &Path) -> Vec<StoredEntry> {
    let mut entries = Vec::new();
    for root in roots(folder) {
        for function in children(&root.join(STORE_FOLDER)) {
            scan_function(&function, &mut entries);
        }
    }
    scan_old(folder, &mut entries);
    entries
}

fn scan_function(function: &Path, entries: &mut Vec<StoredEntry>) {
    let mut newest = BTreeMap::new();
    for folder in children(function).iter().flat_map(|key| entry_folders(key)) {
        let mut stored = measure(folder, name_of(function).into());
        if let Some(Entry { origin, arguments, created, duration, .. }) = Entry::read(&stored.folder) {
            stored.function = origin.name.clone();
            stored.source = Some(origin.source.clone());
            stored.duration = Some(duration);
            // The states of generators count as arguments, so each seed keeps its entry.
            let call = (origin, arguments, name_of(&stored.folder)[..STATE_DIGITS].to_owned());
            let this = (created, entries.len());
            newest.entry(call).and_modify(|known| *known = this.max(*known)).or_insert(this);
        }
        entries.push(stored);
    }
    for (_, index) in newest.into_values() {
        entries[index].is_obsolete = false;
    }
}

fn scan_old(store: &Path, entries: &mut Vec<StoredEntry>) {
    let mut waiting = vec![store.to_path_buf()];
    while let Some(parent) = waiting.pop() {
        for folder in children(&parent) {
            let name = name_of(&folder);
            if name == STORE_FOLDER || !folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                continue;
            }
            if !(name.len() == OLD_KEY_DIGITS && is_hex(name) && folder.join(OUTPUT).is_file()) {
                waiting.push(folder);
                continue;
            }
            let function =
                roots(store).iter().find_map(|root| parent.strip_prefix(root).ok()).unwrap_or(&parent);
            let function: Vec<_> = function.iter().map(|part| part.to_string_lossy()).collect();
            let duration = old_duration(&folder);
            entries.push(StoredEntry { duration, ..measure(folder, function.join(".")) });
        }
    }
}

fn old_duration(folder: &Path) -> Option<Duration> {
    let metadata: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("metadata.json")).ok()?).ok()?;
    Duration::try_from_secs_f64(metadata["duration"].as_f64()?).ok()
}

fn measure(folder: PathBuf, function: String) -> StoredEntry {
    let bytes = children(&folder).iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
    let output = folder.join(OUTPUT).metadata().ok();
    let last_use = output.and_then(|it| it.accessed().ok().max(it.modified().ok())).unwrap_or(UNIX_EPOCH);
    StoredEntry { folder, function, source: None, bytes, last_use, duration: None, is_obsolete: true }
}

/// The entries by function, largest first.
pub fn summarize(entries: &[StoredEntry]) -> Vec<FunctionSummary> {
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        by_function.entry((&entry.function, &entry.source)).or_default().push(entry);
    }
    let mut summaries = Vec::new();
    for ((function, source), entries) in by_function {
        let seconds: Vec<_> =
            entries.iter().filter_map(|it| it.duration).map(|it| it.as_secs_f64()).collect();
        summaries.push(FunctionSummary {
            function: function.clone(),
            source: source.clone(),
            entries: entries.len(),
            obsolete: entries.iter().filter(|it| it.is_obsolete).count(),
            bytes: entries.iter().map(|it| it.bytes).sum(),
            last_use: entries.iter().map(|it| it.last_use).max().unwrap_or(UNIX_EPOCH),
            saved_per_hit: Duration::try_from_secs_f64(seconds.iter().sum::<f64>() / seconds.len() as f64)
                .unwrap_or_default(),
        });
    }
    summaries.sort_by_key(|summary| std::cmp::Reverse(summary.bytes));
    summaries
}

/// Removes the obsolete entries, and gives them.
pub fn prune(folder: &Path) -> io::Result<Vec<StoredEntry>> {
    let mut obsolete = scan(folder);
    obsolete.retain(|entry| entry.is_obsolete);
    for entry in &obsolete {
        match remove_entry(&entry.folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    remove_leftovers(folder);
    Ok(obsolete)
}

/// Removes what entries that are gone, and writers that were killed, have left behind.
pub fn remove_leftovers(folder: &Path) {
    for function in roots(folder).iter().flat_map(|root| children(&root.join(STORE_FOLDER))) {
        tidy_function(&function);
    }
}

pub(crate) fn tidy_function(function: &Path) {
    let is_old = |path: &PathBuf| {
        path.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
    };
    let contents = children(function);
    for key in contents.iter().filter(|it| name_of(it).starts_with(KEY_PREFIX)) {
        for draft in children(key).iter().filter(|it| name_of(it).ends_with(UNFINISHED_SUFFIX)) {
            if is_old(draft) && children(draft).iter().all(is_old) {
                let _ = fs::remove_dir_all(draft);
            }
        }
        let _ = fs::remove_dir(key); // only if it is empty
    }
    for pointer in contents.iter().filter(|it| name_of(it).starts_with(POINTER_PREFIX)) {
        if !read_pointer(pointer)
            .is_some_and(|key| function.join(format!("{KEY_PREFIX}{}", hex(&key))).exists())
        {
            let _ = fs::remove_file(pointer);
        }
    }
}
