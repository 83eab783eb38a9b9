//! The log of events: a ring buffer that takes no lock and never allocates, so a signal handler may write to it.
//!
//! The ring is shared memory, so a child that is forked during a run reports to its parent. Positions count
//! words and only grow. A record is a marker, its length in bytes, and the encoded [`Record`]. The marker is
//! written last and depends on the position, so a reader skips what is unfinished or left from an earlier lap.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::thread;

/// Address space only: pages are touched as events arrive, and given back when no run needs them.
const RING_WORDS: usize =
    if cfg!(all(target_os = "linux", target_pointer_width = "64")) { 1 << 27 } else { 1 << 23 };
/// Memory is given back in blocks of 1 MiB. The first block is not part of the ring, and holds the counters.
const BLOCK_WORDS: usize = 1 << 17;
const MARKER: u64 = 0x6c69_7665_7363_6f70;

static LOG: AtomicPtr<Log> = AtomicPtr::new(null_mut());

/// The runs that are open in this process, or were open in its parent at the fork.
static OPEN_RUNS: AtomicUsize = AtomicUsize::new(0);

/// Hashes of recent records, so that a loop which repeats one event does not fill the ring.
static RECENT: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

#[derive(Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    pub process: u32,
    pub thread: u32,
    #[serde(borrow)]
    pub event: Event<'a>,
}

pub(crate) struct Log {
    /// The process that made it. It takes in the events of its forked children.
    pub owner: u32,
    /// The position of the next record.
    head: &'static AtomicU64,
    /// Open runs, in all the processes that share the ring.
    readers: &'static AtomicU64,
    /// How many runs have started. An event that is repeated in a later run is not a duplicate.
    epoch: &'static AtomicU64,
    /// Memory before this position has been given back.
    released: &'static AtomicU64,
    ring: &'static [AtomicU64],
}

/// The one check that a hook makes while nothing is observed.
#[inline]
pub(crate) fn is_open() -> bool {
    OPEN_RUNS.load(Relaxed) != 0
}

/// Whether an event of this thread would be recorded.
#[inline]
pub(crate) fn is_recording() -> bool {
    is_open() && !thread::is_unobserved() && current().is_some_and(|log| log.readers.load(Relaxed) != 0)
}

pub(crate) fn record(event: Event<'_>) {
    if is_recording() {
        record_always(event);
    }
}

/// Records the event even if this thread is unobserved.
pub(crate) fn record_always(event: Event<'_>) {
    if let Some(log) = current().filter(|_| is_open()) {
        log.append(&Record { process: std::process::id(), thread: thread::id(), event });
    }
}

/// Whether this process would see the events of a child that it forks now.
pub(crate) fn is_owner() -> bool {
    current().is_some_and(|log| log.owner == std::process::id())
}

/// A number that changes whenever a run starts.
pub(crate) fn epoch() -> u64 {
    current().map_or(0, |log| log.epoch.load(Relaxed))
}

#[allow(unsafe_code, reason = "a `OnceLock` could not be replaced after a fork")]
fn current() -> Option<&'static Log> {
    // SAFETY: the pointer is null or comes from `Box::leak`.
    unsafe { LOG.load(Acquire).as_ref() }
}

impl Log {
    /// Starts recording, and gives the position. `None` if there is no memory for the ring.
    pub fn open() -> Option<(&'static Self, u64)> {
        let known = LOG.load(Acquire);
        // A child that was forked between runs has nobody to report to, and must not see its siblings' events.
        if current().is_none_or(|log| log.owner != std::process::id() && !is_open()) {
            let _ = LOG.compare_exchange(known, Box::leak(Box::new(Self::new()?)), SeqCst, SeqCst);
        }
        let log = current()?;
        log.readers.fetch_add(1, SeqCst);
        OPEN_RUNS.fetch_add(1, SeqCst);
        let start = log.head.load(SeqCst);
        log.epoch.fetch_add(1, SeqCst);
        Some((log, start))
    }

    /// Ends one `open`. Only the process that called it may do so.
    pub fn close(&self) {
        let head = self.head.load(SeqCst);
        OPEN_RUNS.fetch_sub(1, SeqCst);
        if self.readers.fetch_sub(1, SeqCst) == 1 {
            let end = head - head % BLOCK_WORDS as u64;
            let oldest = (end + 2 * BLOCK_WORDS as u64).saturating_sub(RING_WORDS as u64);
            for position in (self.released.fetch_max(end, SeqCst).max(oldest)..end).step_by(BLOCK_WORDS) {
                memory::release(&self.ring[position as usize % RING_WORDS..][..BLOCK_WORDS]);
            }
        }
    }

    fn new() -> Option<Self> {
        let (counters, ring) = memory::reserve(BLOCK_WORDS + RING_WORDS)?.split_at(BLOCK_WORDS);
        let [head, readers, epoch, released] = counters.first_chunk()?;
        Some(Self { owner: std::process::id(), head, readers, epoch, released, ring })
    }

    fn word(&self, position: u64) -> &AtomicU64 {
        &self.ring[position as usize % RING_WORDS]
    }

    fn append(&self, record: &Record<'_>) {
        let measure = Measure { length: 0, hash: self.epoch.load(SeqCst).wrapping_mul(MARKER) };
        let Ok(Measure { length, hash }) = postcard::serialize_with_flavor(record, measure) else { return };
        let recent = &RECENT[(hash >> 32) as usize % RECENT.len()];
        if recent.load(Relaxed) == hash {
            return;
        }
        let start = self.head.fetch_add(2 + length.div_ceil(8), SeqCst);
        self.word(start + 1).store(length, Relaxed);
        let _ =
            postcard::serialize_with_flavor(record, Writer { log: self, offset: (start + 2) * 8, word: 0 });
        self.word(start).store(start ^ MARKER, Release);
        recent.store(hash, Relaxed);
    }

    /// Visits the records from `start` to now. Returns false if some have been overwritten.
    pub fn read(&self, start: u64, mut visit: impl FnMut(Record<'_>)) -> bool {
        let is_intact = || self.head.load(SeqCst) - start <= RING_WORDS as u64;
        let (mut position, end) = (start, self.head.load(SeqCst));
        let mut bytes = Vec::new();
        while position < end && is_intact() {
            if self.word(position).load(Acquire) != position ^ MARKER {
                position += 1;
                continue;
            }
            let words = self.word(position + 1).load(Relaxed).div_ceil(8).min(end - position);
            bytes.clear();
            for index in 0..words {
                bytes.extend(self.word(position + 2 + index).load(Relaxed).to_le_bytes());
            }
            match postcard::from_bytes(&bytes) {
                Ok(record) => visit(record),
                Err(_) => return false,
            }
            position += 2 + words;
        }
        is_intact()
    }
}

/// The first pass over a record finds its length and its hash.
struct Measure {
    length: u64,
    hash: u64,
}

impl Flavor for Measure {
    type Output = Self;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.length += 1;
        self.hash = (self.hash.rotate_left(26) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Self> {
        Ok(self)
    }
}

/// The second pass writes it to the ring.
struct Writer<'a> {
    log: &'a Log,
    offset: u64,
    word: u64,
}

impl Flavor for Writer<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        let shift = self.offset % 8 * 8;
        self.word = if shift == 0 { 0 } else { self.word } | u64::from(byte) << shift;
        self.log.word(self.offset / 8).store(self.word, Relaxed);
        self.offset += 1;
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "std has no shared memory")]
mod memory {
    use std::sync::atomic::AtomicU64;

    pub fn reserve(words: usize) -> Option<&'static [AtomicU64]> {
        let flags = libc::MAP_SHARED | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new mapping is aligned and zeroed, and this one is never unmapped.
        unsafe {
            let start =
                libc::mmap(std::ptr::null_mut(), words * 8, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            (start != libc::MAP_FAILED).then(|| std::slice::from_raw_parts(start.cast(), words))
        }
    }

    pub fn release(_block: &[AtomicU64]) {
        // SAFETY: the block is whole pages of the mapping, which then read as zeros.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(_block.as_ptr().cast_mut().cast(), size_of_val(_block), libc::MADV_REMOVE);
        }
    }
}

#[cfg(not(unix))]
mod memory {
    use std::sync::atomic::AtomicU64;

    pub fn reserve(words: usize) -> Option<&'static [AtomicU64]> {
        Some(Vec::leak((0..words).map(|_| AtomicU64::new(0)).collect()))
    }

    pub fn release(_block: &[AtomicU64]) {}
}
