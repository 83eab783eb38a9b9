//! Turning a call of libc into events.
//!
//! A hook may run in a signal handler, inside `malloc`, or in a forked child. So these functions use only the
//! stack and raw system calls, except where the hooked function itself allocates.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_ACCMODE, O_APPEND, O_CLOEXEC, O_CREAT, O_EXCL};
use libc::{O_PATH, O_RDONLY, O_RDWR, O_TMPFILE, O_TRUNC, O_WRONLY};

use crate::content::listing;
use crate::event::{Access, Event, Location};
use crate::run::record_arguments;
use crate::status::{FileType, Status};
use crate::{Kind, log, thread, unobserved};

pub(super) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives a valid pointer to this thread's `errno`.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

/// A folder's descriptor and a path relative to it, as the `*at` functions take them.
///
/// Its methods require that the path is null or a C string.
#[derive(Clone, Copy)]
pub(super) struct At(pub c_int, pub *const c_char);

impl At {
    /// Whether opening it for update would create it.
    pub unsafe fn would_create(self, flags: c_int) -> bool {
        flags & (O_CREAT | O_TRUNC | O_EXCL) == O_CREAT && self.status(0).is_none()
    }

    pub unsafe fn opened(self, flags: c_int, file: c_int, is_new: bool) {
        let status = || At(file, c"".as_ptr()).status(AT_EMPTY_PATH);
        let access = match flags & O_ACCMODE {
            _ if file < 0 || flags & O_PATH != 0 => Access::Probe(self.status(0)),
            _ if flags & O_TMPFILE == O_TMPFILE => return,
            _ if flags & O_TRUNC != 0 || flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => Access::Write,
            O_WRONLY if flags & O_APPEND != 0 => Access::Append,
            O_WRONLY => Access::Write,
            _ if is_new => Access::Update { before: None, tentative: false },
            O_RDONLY => status().map_or(Access::Probe(None), Access::Read),
            // Python, Rust and SQLite always pass O_CLOEXEC. HDF5 does not.
            _ => Access::Update { before: status(), tentative: flags & (O_CREAT | O_CLOEXEC) == 0 },
        };
        // SAFETY: the caller's promise.
        unsafe { self.record(access) }
    }

    pub unsafe fn opened_stream(self, mode: *const c_char, stream: *mut libc::FILE, is_new: bool) {
        // SAFETY: the stream has just been opened, with this mode.
        unsafe {
            let file = if stream.is_null() { -1 } else { libc::fileno(stream) };
            self.opened(open_flags(mode), file, is_new);
        }
    }

    pub unsafe fn probed(self, flags: c_int) {
        // SAFETY: the caller's promise.
        unsafe {
            self.record(Access::Probe(self.status(0)));
            if flags & AT_SYMLINK_NOFOLLOW != 0 {
                self.record(Access::ReadLink);
            }
        }
    }

    /// `realpath` reads the working folder, and each link on the way.
    pub unsafe fn resolved(self) {
        // SAFETY: the caller's promise.
        let Some(path) = (unsafe { bytes(self.1) }).map(|path| Path::new(OsStr::from_bytes(path))) else { return };
        if path.is_relative() {
            log::record(Event::WorkingFolder);
        }
        for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
            crate::run::record_path(part, Access::Probe(unobserved(|| Status::of(part))));
            crate::run::record_path(part, Access::ReadLink);
        }
    }

    /// The listing is taken now, because the run may go on to change the folder.
    pub unsafe fn listed(self) {
        if thread::set_skip_listing(false) {
            return;
        }
        let report = |location: Location<'_>| {
            let folder = Path::new(OsStr::from_bytes(location.base)).join(OsStr::from_bytes(location.path));
            if !crate::ignored::is_ignored_file(&folder) {
                let access = unobserved(|| listing(&folder)).map_or_else(|| Access::Probe(self.status(0)), Access::List);
                log::record(Event::File(location, access));
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.locate(report) }
    }

    /// A call that fails only tells the program what is there.
    pub unsafe fn changed(self, code: c_int, access: Access) {
        // SAFETY: the caller's promise.
        unsafe { self.record(if code < 0 { Access::Probe(self.status(0)) } else { access }) }
    }

    pub unsafe fn linked(self, code: c_int, target: Self) {
        // SAFETY: the caller's promise.
        unsafe {
            target.probed(0);
            self.changed(code, Access::Write);
        }
    }

    pub unsafe fn renamed(self, code: c_int, to: Self) {
        // SAFETY: the caller's promise.
        unsafe {
            if code < 0 {
                return self.probed(0);
            }
            self.locate(|from| to.locate(|to| log::record(Event::Rename(from, to))));
        }
    }

    unsafe fn record(self, access: Access) {
        // SAFETY: the caller's promise.
        unsafe { self.locate(|location| log::record(Event::File(location, access))) }
    }

    /// Calls `report` with the path and the name of its folder. An empty path means the descriptor itself,
    /// which was reported when it was opened.
    #[inline(never)]
    unsafe fn locate(self, report: impl FnOnce(Location<'_>)) {
        // SAFETY: the caller's promise.
        let Some(path) = (unsafe { bytes(self.1) }) else { return };
        if path.starts_with(b"/") {
            return report(Location { base: b"", path });
        }
        let mut base = [0u8; libc::PATH_MAX as usize];
        // SAFETY: the kernel writes at most `base.len()` bytes, and `link` ends in a NUL.
        let length = unsafe {
            if self.0 == AT_FDCWD {
                libc::syscall(libc::SYS_getcwd, base.as_mut_ptr(), base.len()) - 1
            } else {
                let mut link = [0u8; 32];
                let _ = write!(&mut link[..], "/proc/self/fd/{}", self.0);
                libc::syscall(libc::SYS_readlinkat, AT_FDCWD, link.as_ptr(), base.as_mut_ptr(), base.len())
            }
        };
        match usize::try_from(length) {
            Ok(length) => report(Location { base: &base[..length], path }),
            Err(_) => log::record(Event::Untracked {
                kind: Kind::Files,
                what: "it uses a file in a folder whose name cannot be found",
                line: None,
            }),
        }
    }

    fn status(self, flags: c_int) -> Option<Status> {
        let mut found = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the kernel checks the path's pointer, and on success fills `found`. On both supported
        // processors its `struct stat` is libc's.
        let found = unsafe {
            if libc::syscall(libc::SYS_newfstatat, self.0, self.1, found.as_mut_ptr(), flags) != 0 {
                return None;
            }
            found.assume_init()
        };
        Some(Status {
            file_type: match found.st_mode & libc::S_IFMT {
                libc::S_IFREG => FileType::File,
                libc::S_IFDIR => FileType::Folder,
                _ => FileType::Special,
            },
            size: found.st_size as u64,
            inode: found.st_ino,
            modified: (found.st_mtime, found.st_mtime_nsec),
            changed: (found.st_ctime, found.st_ctime_nsec),
        })
    }
}

/// The bytes of a C string, unless it is null or empty.
unsafe fn bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller passes null or a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()).filter(|it| !it.is_empty())
}

/// The flags that `fopen` passes to `open` for this mode.
pub(super) unsafe fn open_flags(mode: *const c_char) -> c_int {
    // SAFETY: `fopen` takes a C string.
    let mode = unsafe { bytes(mode) }.unwrap_or_default();
    let (access, options) = match mode.first() {
        Some(b'w') => (O_WRONLY, O_CREAT | O_TRUNC),
        Some(b'a') => (O_WRONLY, O_CREAT | O_APPEND),
        _ => (O_RDONLY, 0),
    };
    O_CLOEXEC | options | if mode.contains(&b'+') { O_RDWR } else { access }
}

pub(super) unsafe fn variable(name: *const c_char) {
    // SAFETY: `getenv` takes a C string.
    if let Some(name) = unsafe { bytes(name) } {
        log::record(Event::Variable(name));
    }
}

/// Splitting the present time into year, month and day is how a program learns the date.
pub(super) unsafe fn date(time: *const libc::time_t, is_utc: bool) {
    // SAFETY: the hooked function has just read `time`, and `libc::time` accepts null.
    if unsafe { (*time).abs_diff(libc::time(std::ptr::null_mut())) } <= 2 {
        log::record(Event::Date { is_utc });
    }
}

pub(super) fn network() {
    log::record(Event::Untracked { kind: Kind::Network, what: crate::event::USES_NETWORK, line: None });
}

/// Finds the use of a connection that was made before the run. Other threads are left out, because servers
/// and notebooks send on theirs all the time.
pub(super) fn sent(file: c_int) {
    if file <= libc::STDERR_FILENO || !thread::has_open_run() {
        return;
    }
    let mut peer = MaybeUninit::<libc::sockaddr_storage>::uninit();
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes.
    let is_connected = unsafe { libc::getpeername(file, peer.as_mut_ptr().cast(), &raw mut size) } == 0;
    // The ends of a `socketpair`, which event loops and pipes use, have no address after the family.
    if is_connected && size as usize > size_of::<libc::sa_family_t>() {
        network();
    }
}

pub(super) unsafe fn command_line(command: *const c_char) {
    // SAFETY: `system` and `popen` take null or a C string.
    record_arguments(None, [OsStr::from_bytes(unsafe { bytes(command) }.unwrap_or_default())]);
}
