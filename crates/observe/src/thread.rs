//! The state of the current thread, which hooks may read inside a signal handler.

/// Its events are dropped.
const UNOBSERVED: usize = 1;
/// Its next folder listing is dropped.
const SKIP_LISTING: usize = 2;
/// The higher bits count the runs that this thread has open.
const ONE_RUN: usize = 4;

/// Calls `work` without recording what this thread meets in it.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_unobserved(self.0);
        }
    }
    let _restore = Restore(set_unobserved(true));
    work()
}

pub(crate) fn is_unobserved() -> bool {
    flags::get() & UNOBSERVED != 0
}

/// Returns the earlier setting.
pub(crate) fn set_unobserved(is_on: bool) -> bool {
    replace(UNOBSERVED, is_on)
}

/// Returns the earlier setting.
pub(crate) fn set_skip_listing(is_on: bool) -> bool {
    replace(SKIP_LISTING, is_on)
}

pub(crate) fn has_open_run() -> bool {
    flags::get() >= ONE_RUN
}

pub(crate) fn open_run() {
    flags::set(flags::get() + ONE_RUN);
}

pub(crate) fn close_run() {
    flags::set(flags::get().saturating_sub(ONE_RUN));
}

fn replace(flag: usize, is_on: bool) -> bool {
    let before = flags::get();
    flags::set(if is_on { before | flag } else { before & !flag });
    before & flag != 0
}

pub(crate) use flags::id;

/// `thread_local!` may allocate on first use in a library that was loaded late. Reading a pthread key never does.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "calls libc")]
mod flags {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    const NO_KEY: u32 = u32::MAX;
    static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

    pub fn get() -> usize {
        match KEY.load(SeqCst) {
            NO_KEY => 0,
            // SAFETY: the key was created and is never deleted.
            key => unsafe { libc::pthread_getspecific(key) }.addr(),
        }
    }

    pub fn set(flags: usize) {
        let mut key = NO_KEY;
        // SAFETY: the pointer is to a local, and there is no destructor.
        if KEY.load(SeqCst) == NO_KEY && unsafe { libc::pthread_key_create(&raw mut key, None) } == 0 {
            let _ = KEY.compare_exchange(NO_KEY, key, SeqCst, SeqCst);
        }
        // SAFETY: the value is a number that is never dereferenced. glibc and musl take the key as an index,
        // so it must be a real one.
        unsafe {
            if KEY.load(SeqCst) != NO_KEY {
                libc::pthread_setspecific(KEY.load(SeqCst), std::ptr::without_provenance(flags));
            }
        }
    }

    /// The kernel's number for this thread, which is Python's `native_id`.
    pub fn id() -> u32 {
        // SAFETY: the call has no arguments and cannot fail.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }
}

#[cfg(not(target_os = "linux"))]
mod flags {
    thread_local!(static FLAGS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

    pub fn get() -> usize {
        FLAGS.get()
    }

    pub fn set(flags: usize) {
        FLAGS.set(flags);
    }

    /// No thread has this number, so no thread's events are ever left out.
    pub fn id() -> u32 {
        0
    }
}
