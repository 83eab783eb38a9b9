//! Digests of files and folder listings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::status::{FileType, Status};
use crate::{Progress, STORE_FOLDER};

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

const CHUNK_BYTES: u64 = 1 << 18;

/// From this size, waiting for a new file's time to settle is cheaper than hashing it in every later check.
const LARGE_FILE_BYTES: u64 = 16 << 20;

const MAX_REMEMBERED: usize = 1 << 17;

/// Digests that this process has computed, by a hash of the path. It is only ever tried, never waited for,
/// because a fork may leave it locked.
static REMEMBERED: Mutex<BTreeMap<Digest, Content>> = Mutex::new(BTreeMap::new());

/// The bytes of a file at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub(crate) digest: Digest,
    pub(crate) status: Status,
    /// Whether an equal status proves equal bytes.
    is_settled: bool,
}

impl Content {
    /// Hashes a regular file, unless this process has already hashed this version of it.
    pub fn of(path: &Path, progress: &mut Progress<'_>) -> io::Result<Self> {
        Self::of_version(path, Status::from(&fs::metadata(path)?), progress)
    }

    pub(crate) fn of_version(path: &Path, status: Status, progress: &mut Progress<'_>) -> io::Result<Self> {
        if status.file_type != FileType::File {
            return Err(io::Error::other("not a regular file"));
        }
        let name = digest_of(path.as_os_str());
        let known = REMEMBERED.try_lock().ok().and_then(|known| known.get(&name).copied());
        if let Some(known) = known.filter(|known| known.status == status) {
            return Ok(known);
        }
        if status.size >= LARGE_FILE_BYTES && status.time_to_settle() <= Duration::from_millis(20) {
            std::thread::sleep(status.time_to_settle());
        }
        let is_settled = status.time_to_settle().is_zero();
        let file = File::open(path)?;
        let digest = hash(&file, status, progress);
        close_keeping_locks(file);
        let content = Self { digest: digest?, status, is_settled };
        if is_settled && let Ok(mut known) = REMEMBERED.try_lock() {
            if known.len() >= MAX_REMEMBERED {
                known.clear();
            }
            known.insert(name, content);
        }
        Ok(content)
    }

    /// Whether the file has these bytes now. It is read only if its size, times and inode do not prove it.
    pub fn is_at(&self, path: &Path, progress: &mut Progress<'_>) -> bool {
        Status::of(path).and_then(|status| self.find_in(path, status, progress)).is_some()
    }

    /// The file's present version, if that has these bytes.
    pub(crate) fn find_in(&self, path: &Path, status: Status, progress: &mut Progress<'_>) -> Option<Self> {
        if status.size != self.status.size {
            None
        } else if status == self.status && self.is_settled {
            Some(*self)
        } else {
            Self::of_version(path, status, progress).ok().filter(|now| now.digest == self.digest)
        }
    }

    /// The same bytes, but never taken on trust from size and times. A faulty disk changes neither.
    pub fn always_verified(self) -> Self {
        Self { is_settled: false, ..self }
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.status.size
    }
}

fn hash(mut file: &File, status: Status, progress: &mut Progress<'_>) -> io::Result<Digest> {
    let mut hasher = blake3::Hasher::new();
    let mut chunk = vec![0; status.size.min(CHUNK_BYTES) as usize];
    while hasher.count() < status.size {
        let length = (status.size - hasher.count()).min(CHUNK_BYTES) as usize;
        file.read_exact(&mut chunk[..length])?;
        hasher.update(&chunk[..length]);
        if !progress.advance(length) {
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    if Status::from(&file.metadata()?) != status {
        return Err(io::Error::other("it changed while it was read"));
    }
    Ok(hasher.finalize().into())
}

/// Closing any descriptor of a file drops all of this process's POSIX locks on it, which would let another
/// process corrupt an open SQLite database. So a locked file stays open until its locks are gone.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "std cannot ask about POSIX locks")]
fn close_keeping_locks(file: File) {
    use std::os::fd::AsRawFd;

    static KEPT: Mutex<Vec<File>> = Mutex::new(Vec::new());

    fn is_locked(file: &File) -> bool {
        // SAFETY: all zeros is a valid `flock`, and means the whole file. The descriptor is open.
        unsafe {
            let mut lock: libc::flock = std::mem::zeroed();
            lock.l_type = libc::F_WRLCK as _;
            // Unlike F_GETLK, this reports the caller's own locks too.
            libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) == 0
                && i32::from(lock.l_type) != libc::F_UNLCK
        }
    }

    if is_locked(&file) {
        let Ok(mut kept) = KEPT.try_lock() else { return std::mem::forget(file) };
        kept.retain(is_locked);
        kept.push(file);
    }
}

#[cfg(not(target_os = "linux"))]
fn close_keeping_locks(_file: File) {}

/// The names in a folder, and which of them are folders or links.
pub(crate) fn listing(folder: &Path) -> Option<Digest> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).ok()? {
        let entry = entry.ok()?;
        let name = entry.file_name();
        if name != "__pycache__" && name != STORE_FOLDER {
            let file_type = entry.file_type().ok().map(|it| (it.is_dir(), it.is_symlink()));
            entries.push((name, file_type));
        }
    }
    entries.sort();
    Some(digest_of(&entries))
}

pub(crate) fn link_target(path: &Path) -> Option<Digest> {
    fs::read_link(path).ok().map(|target| digest_of(target.as_os_str()))
}

pub(crate) fn variable_digest(name: &OsStr, value: &OsStr) -> Digest {
    digest_of(&(name, value))
}

pub(crate) fn digest_of(value: &(impl Serialize + ?Sized)) -> Digest {
    blake3::hash(&encode(value)).into()
}

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("these types always serialize")
}
