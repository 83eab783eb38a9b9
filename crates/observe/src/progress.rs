//! Showing and interrupting long hashing.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const SHOW_AFTER: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_millis(100);

/// Counts the bytes that are hashed. After two seconds it shows them, if standard error is a terminal.
pub struct Progress<'a> {
    started: Instant,
    reported: Instant,
    bytes: u64,
    is_shown: bool,
    is_interrupted: bool,
    should_stop: Option<&'a mut dyn FnMut() -> bool>,
}

impl<'a> Progress<'a> {
    /// Asks `should_stop` ten times a second. Once it says yes, no more files can be hashed.
    pub fn interruptible(should_stop: &'a mut dyn FnMut() -> bool) -> Self {
        let mut progress = Self::default();
        progress.should_stop = Some(should_stop);
        progress
    }

    /// Returns whether to go on.
    pub(crate) fn advance(&mut self, bytes: usize) -> bool {
        self.bytes += bytes as u64;
        if !self.is_interrupted && self.reported.elapsed() >= REPORT_EVERY {
            self.reported = Instant::now();
            self.is_interrupted = self.should_stop.as_mut().is_some_and(|should_stop| should_stop());
            if self.started.elapsed() >= SHOW_AFTER && stderr().is_terminal() {
                self.is_shown = true;
                let _ = write!(stderr(), "\rlivescope: hashing files, {} MB so far", self.bytes / 1_000_000);
            }
        }
        !self.is_interrupted
    }
}

impl Default for Progress<'_> {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            started: now,
            reported: now,
            bytes: 0,
            is_shown: false,
            is_interrupted: false,
            should_stop: None,
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}
