//! Today's date.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::status::since_1970;

const SECONDS_PER_DAY: i64 = 86_400;

/// Days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Date {
    pub local: i64,
    /// `None` if the run asked only for the local date.
    pub utc: Option<i64>,
}

impl Date {
    pub fn today() -> Self {
        let now = since_1970(SystemTime::now()).as_secs() as i64;
        Self { local: (now + utc_offset(now)) / SECONDS_PER_DAY, utc: Some(now / SECONDS_PER_DAY) }
    }

    pub fn is_today(self) -> bool {
        let today = Self::today();
        self.local == today.local && (self.utc.is_none() || self.utc == today.utc)
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "std has no time zones")]
fn utc_offset(now: i64) -> i64 {
    // SAFETY: all zeros is a valid `tm`, and both pointers are to locals.
    crate::unobserved(|| unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&(now as _), &raw mut local);
        local.tm_gmtoff as _
    })
}

/// Only the native hooks report that the date was read.
#[cfg(not(unix))]
fn utc_offset(_now: i64) -> i64 {
    0
}
