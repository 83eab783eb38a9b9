//! What `stat` says about a path.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum FileType {
    File,
    Folder,
    /// A pipe, a socket or a device.
    Special,
}

/// Seconds and nanoseconds since 1970.
pub(crate) type Time = (i64, i64);

/// One version of a file. The device is left out, because it differs between machines that share a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Status {
    pub file_type: FileType,
    pub size: u64,
    pub inode: u64,
    pub modified: Time,
    /// The ctime, which `cp -p` and `utime` cannot set back.
    pub changed: Time,
}

impl Status {
    /// Follows links. `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// How long to wait until any further write must give the file a later time. Clocks of file systems tick
    /// slowly, so two writes in quick succession can get the same one.
    pub fn time_to_settle(&self) -> Duration {
        let (seconds, nanoseconds) = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        changed.saturating_add(tick).saturating_sub(since_1970(SystemTime::now()))
    }

    /// Whether both surely have the same bytes.
    pub fn has_content_of(&self, other: &Self) -> bool {
        self == other || (self.size, other.size) == (0, 0) && self.file_type == other.file_type
    }
}

impl From<&Metadata> for Status {
    fn from(metadata: &Metadata) -> Self {
        let file_type = match metadata.file_type() {
            it if it.is_file() => FileType::File,
            it if it.is_dir() => FileType::Folder,
            _ => FileType::Special,
        };
        #[cfg(unix)]
        let (inode, modified, changed) = {
            use std::os::unix::fs::MetadataExt;
            let it = metadata;
            (it.ino(), (it.mtime(), it.mtime_nsec()), (it.ctime(), it.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (inode, modified, changed) = {
            let time = since_1970(metadata.modified().unwrap_or_else(|_| SystemTime::now()));
            let time = (time.as_secs() as i64, time.subsec_nanos().into());
            (0, time, time)
        };
        Self { file_type, size: metadata.len(), inode, modified, changed }
    }
}

pub(crate) fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}
