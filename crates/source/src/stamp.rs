//! Whether a file may have changed since this interpreter started, or since it was read.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The metadata that distinguishes versions of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub length: u64,
    pub inode: u64,
    pub modified: SystemTime,
    /// When the file was last written, moved or linked. On Unix, `cp -p` and `os.utime` cannot set this back.
    pub changed: SystemTime,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or_else(|_| SystemTime::now());
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let since_epoch = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (metadata.ino(), UNIX_EPOCH.checked_add(since_epoch).unwrap_or(modified))
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, modified);
        Self { length: metadata.len(), inode, modified, changed }
    }

    /// The stamp for a text that was read while its file was being written. It matches no file, and counts as just
    /// changed.
    pub fn superseded(self) -> Self {
        Self { length: u64::MAX, changed: SystemTime::now(), ..self }
    }

    /// Whether the last change was surely before `time`, however coarse the file system's clock.
    pub fn is_before(&self, time: SystemTime) -> bool {
        let is_coarse = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_coarse { 2000 } else { 20 });
        time.duration_since(self.changed).is_ok_and(|age| age > tick)
    }

    /// Whether `path` has pointed to this version of the file since the interpreter started.
    pub fn predates_interpreter(&self, path: &Path, start: SystemTime) -> bool {
        // Deployments replace a whole tree by pointing a link elsewhere.
        let is_unmoved = |part: &Path| {
            fs::symlink_metadata(part).is_ok_and(|it| !it.is_symlink() || Self::of(&it).is_before(start))
        };
        path.is_absolute() && self.is_before(start) && path.ancestors().all(is_unmoved)
    }
}

/// A time no later than the interpreter's start. Only Linux's `/proc` tells it.
pub fn interpreter_start() -> Option<SystemTime> {
    /// The process was forked and has not called `exec`, so it has its parent's modules.
    const PF_FORKNOEXEC: u64 = 0x40;
    const USER_HZ: u64 = 100;

    let now = SystemTime::now();
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    let mut process = "self".to_owned();
    loop {
        let status = fs::read(format!("/proc/{process}/stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        // proc_pid_stat(5) numbers the fields from 1. The second is a name in brackets.
        let fields: Vec<&str> = status.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        if field(9)? & PF_FORKNOEXEC == 0 {
            let started = Duration::from_millis(field(22)? * (1000 / USER_HZ));
            return now.checked_sub((uptime + Duration::from_millis(1000 / USER_HZ)).checked_sub(started)?);
        }
        process = field(4)?.to_string();
    }
}
