//! Whether a `.pyc` file was compiled from the text that is now on disk.
//!
//! Python accepts a `.pyc` whose header has the source's size and its modification time in whole seconds. That
//! misses an edit within the same second, and one whose time was set back. The checks here are stricter. If they
//! fail, the caller compiles the text instead.

use std::time::{Duration, UNIX_EPOCH};

use crate::stamp::Stamp;

/// The magic number, flags, and eight bytes about the source (PEP 552).
pub(crate) const HEADER_BYTES: usize = 16;

/// The longest time that an installer is assumed to take between writing a source file and its `.pyc`.
const INSTALL_GAP: Duration = Duration::from_secs(2);

/// What a header says about the source.
pub(crate) enum Claim {
    Hash([u8; 8]),
    /// Both are cut to 32 bits.
    TimeAndSize {
        seconds: u32,
        size: u32,
    },
}

impl Claim {
    /// `None` if the file is not a `.pyc` of the Python with this magic number.
    pub fn read(pyc: &[u8], magic: &[u8]) -> Option<Self> {
        let header = pyc.strip_prefix(magic)?;
        let word = |at| Some(u32::from_le_bytes(*header.get(at..)?.first_chunk()?));
        match word(0)? {
            0 => Some(Self::TimeAndSize { seconds: word(4)?, size: word(8)? }),
            1 | 3 => Some(Self::Hash(*header.get(4..)?.first_chunk()?)),
            _ => None,
        }
    }
}

/// Whether the two files' times show that a `.pyc` with this header was made from this version of the source.
pub(crate) fn times_agree(seconds: u32, size: u32, source: &Stamp, pyc: &Stamp) -> bool {
    let has_header = source.length as u32 == size
        && source.modified.duration_since(UNIX_EPOCH).is_ok_and(|time| time.as_secs() as u32 == seconds);
    let is_written_after_last_change = source.changed < pyc.modified;
    // Installers unpack or link both files, and keep the times at which they were written elsewhere.
    let is_installed_with_source = source.modified < pyc.modified
        && pyc.changed.duration_since(pyc.modified).is_ok_and(|age| age > INSTALL_GAP)
        && source.changed.duration_since(pyc.changed).unwrap_or_else(|early| early.duration()) < INSTALL_GAP;
    // Only Unix has a change time, which cannot be set back.
    cfg!(unix) && has_header && (is_written_after_last_change || is_installed_with_source)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// The times are milliseconds: when each file says that it was modified, and when it really last changed.
    fn agree(source: (u64, u64), pyc: (u64, u64)) -> bool {
        let time = |milliseconds| UNIX_EPOCH + Duration::from_millis(milliseconds);
        let stamp = |(modified, changed)| Stamp {
            length: 9,
            inode: 0,
            modified: time(modified),
            changed: time(changed),
        };
        times_agree(1, 9, &stamp(source), &stamp(pyc))
    }

    #[test]
    fn a_pyc_that_was_written_here_or_installed_with_its_source() {
        assert!(agree((1_000, 1_000), (1_500, 1_500)));
        assert!(agree((1_000, 90_004), (1_500, 90_000)));
    }

    #[test]
    fn a_source_that_may_have_been_edited_since() {
        assert!(!agree((2_000, 2_000), (2_500, 2_500)), "the header is of another second");
        assert!(!agree((1_900, 1_900), (1_500, 1_500)), "within the same second");
        assert!(!agree((1_000, 1_600), (1_500, 1_500)), "its time was set back");
        assert!(!agree((1_000, 99_000), (1_500, 90_000)), "the same, after it was installed");
        assert!(!agree((1_000, 90_000), (1_000, 90_000)), "an archive gave every file one time");
    }
}
