//! The functions that stand in for libc's. Each passes the call on, and reports it if a run is open.
//!
//! `open` and `openat` are variadic. On the two supported processors, that does not change where an integer
//! argument is passed.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, DIR, FILE, O_CREAT, O_TRUNC, O_WRONLY, sockaddr, time_t};

use super::report::{self, At, keeping_errno};
use crate::event::{Access, Event};
use crate::log;

type Text = *const c_char;
type Any = *mut c_void;

pub(super) struct Hook {
    pub name: &'static str,
    /// Set before any slot points at the replacement.
    pub real: &'static AtomicPtr<c_void>,
    pub replacement: usize,
}

/// A row is `[names] (parameters) -> result: type { before } => { after }`. Both blocks run only while this
/// thread is observed. `after` sees the result, and the value of `before` under the name that follows it.
macro_rules! table {
    ($([$($name:ident)+] $row:tt)*) => { vec![$($(hook!($name $row)),+),*] };
}

macro_rules! hook {
    ($name:ident (($($parameter:ident: $type:ty),*) -> $result:ident: $output:ty, $($earlier:ident = $before:expr)? => $after:expr)) => {{
        static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

        // Cancelling a thread unwinds its stack through the hook.
        unsafe extern "C-unwind" fn replacement($($parameter: $type),*) -> $output {
            // SAFETY: `REAL` is libc's function of this name, which has this signature. The arguments are as
            // valid as that function needs them, and the reports read no more of them than it does.
            unsafe {
                let real: unsafe extern "C-unwind" fn($($type),*) -> $output = std::mem::transmute(REAL.load(Relaxed));
                if !log::is_recording() {
                    return real($($parameter),*);
                }
                $(let $earlier = keeping_errno(|| $before);)?
                let $result = real($($parameter),*);
                keeping_errno(|| $after);
                $result
            }
        }

        Hook { name: stringify!($name), real: &REAL, replacement: (replacement as *const ()).addr() }
    }};
}

pub(super) fn hooks() -> Vec<Hook> {
    let mut hooks = table! {
        [open open64] ((path: Text, flags: c_int, mode: c_uint) -> file: c_int,
            is_new = At(AT_FDCWD, path).would_create(flags) => At(AT_FDCWD, path).opened(flags, file, is_new))
        [__open_2 __open64_2] ((path: Text, flags: c_int) -> file: c_int,
            => At(AT_FDCWD, path).opened(flags, file, false))
        [openat openat64] ((folder: c_int, path: Text, flags: c_int, mode: c_uint) -> file: c_int,
            is_new = At(folder, path).would_create(flags) => At(folder, path).opened(flags, file, is_new))
        [__openat_2 __openat64_2] ((folder: c_int, path: Text, flags: c_int) -> file: c_int,
            => At(folder, path).opened(flags, file, false))
        [creat creat64] ((path: Text, mode: c_uint) -> file: c_int,
            => At(AT_FDCWD, path).opened(O_WRONLY | O_CREAT | O_TRUNC, file, false))
        [fopen fopen64] ((path: Text, mode: Text) -> stream: *mut FILE,
            is_new = At(AT_FDCWD, path).would_create(report::open_flags(mode))
            => At(AT_FDCWD, path).opened_stream(mode, stream, is_new))
        [freopen freopen64] ((path: Text, mode: Text, old: *mut FILE) -> stream: *mut FILE,
            is_new = At(AT_FDCWD, path).would_create(report::open_flags(mode))
            => At(AT_FDCWD, path).opened_stream(mode, stream, is_new))

        [stat stat64] ((path: Text, out: Any) -> code: c_int, => At(AT_FDCWD, path).probed(0))
        [lstat lstat64] ((path: Text, out: Any) -> code: c_int, => At(AT_FDCWD, path).probed(AT_SYMLINK_NOFOLLOW))
        [__xstat __xstat64] ((version: c_int, path: Text, out: Any) -> code: c_int, => At(AT_FDCWD, path).probed(0))
        [__lxstat __lxstat64] ((version: c_int, path: Text, out: Any) -> code: c_int,
            => At(AT_FDCWD, path).probed(AT_SYMLINK_NOFOLLOW))
        [fstatat fstatat64] ((folder: c_int, path: Text, out: Any, flags: c_int) -> code: c_int,
            => At(folder, path).probed(flags))
        [__fxstatat __fxstatat64] ((version: c_int, folder: c_int, path: Text, out: Any, flags: c_int) -> code: c_int,
            => At(folder, path).probed(flags))
        [statx] ((folder: c_int, path: Text, flags: c_int, mask: c_uint, out: Any) -> code: c_int,
            => At(folder, path).probed(flags))
        [access eaccess euidaccess] ((path: Text, mode: c_int) -> code: c_int, => At(AT_FDCWD, path).probed(0))
        [faccessat] ((folder: c_int, path: Text, mode: c_int, flags: c_int) -> code: c_int,
            => At(folder, path).probed(flags))
        [readlink] ((path: Text, out: Any, size: usize) -> length: isize,
            => At(AT_FDCWD, path).probed(AT_SYMLINK_NOFOLLOW))
        [readlinkat] ((folder: c_int, path: Text, out: Any, size: usize) -> length: isize,
            => At(folder, path).probed(AT_SYMLINK_NOFOLLOW))
        [realpath] ((path: Text, out: Any) -> resolved: Text, => At(AT_FDCWD, path).resolved())
        [__realpath_chk] ((path: Text, out: Any, size: usize) -> resolved: Text, => At(AT_FDCWD, path).resolved())
        [getcwd] ((out: Any, size: usize) -> name: Text, => log::record(Event::WorkingFolder))
        [chdir] ((path: Text) -> code: c_int, => log::record(Event::WorkingFolder))

        [opendir] ((path: Text) -> stream: *mut DIR, => At(AT_FDCWD, path).listed())
        [fdopendir] ((folder: c_int) -> stream: *mut DIR, => At(folder, c".".as_ptr()).listed())
        [scandir scandir64] ((path: Text, out: Any, filter: Any, order: Any) -> count: c_int,
            => At(AT_FDCWD, path).listed())

        [mkdir] ((path: Text, mode: c_uint) -> code: c_int, => At(AT_FDCWD, path).changed(code, Access::Write))
        [mkdirat] ((folder: c_int, path: Text, mode: c_uint) -> code: c_int,
            => At(folder, path).changed(code, Access::Write))
        [mkdtemp] ((path: Text) -> name: Text, => At(AT_FDCWD, name).changed(0, Access::Write))
        [mkstemp mkstemp64] ((path: Text) -> file: c_int, => At(AT_FDCWD, path).changed(file, Access::Write))
        [mkostemp mkostemp64 mkstemps mkstemps64] ((path: Text, option: c_int) -> file: c_int,
            => At(AT_FDCWD, path).changed(file, Access::Write))
        [truncate truncate64] ((path: Text, size: i64) -> code: c_int,
            => At(AT_FDCWD, path).changed(code, Access::Write))
        [symlink] ((target: Text, path: Text) -> code: c_int, => At(AT_FDCWD, path).changed(code, Access::Write))
        [symlinkat] ((target: Text, folder: c_int, path: Text) -> code: c_int,
            => At(folder, path).changed(code, Access::Write))
        [link] ((target: Text, path: Text) -> code: c_int, => At(AT_FDCWD, path).linked(code, At(AT_FDCWD, target)))
        [linkat] ((target_folder: c_int, target: Text, folder: c_int, path: Text, flags: c_int) -> code: c_int,
            => At(folder, path).linked(code, At(target_folder, target)))
        [unlink rmdir remove] ((path: Text) -> code: c_int, => At(AT_FDCWD, path).changed(code, Access::Remove))
        [unlinkat] ((folder: c_int, path: Text, flags: c_int) -> code: c_int,
            => At(folder, path).changed(code, Access::Remove))
        [rename] ((from: Text, to: Text) -> code: c_int, => At(AT_FDCWD, from).renamed(code, At(AT_FDCWD, to)))
        [renameat] ((from_folder: c_int, from: Text, to_folder: c_int, to: Text) -> code: c_int,
            => At(from_folder, from).renamed(code, At(to_folder, to)))
        [renameat2] ((from_folder: c_int, from: Text, to_folder: c_int, to: Text, flags: c_uint) -> code: c_int,
            => At(from_folder, from).renamed(code, At(to_folder, to)))

        [getenv secure_getenv] ((name: Text) -> value: Text, => report::variable(name))
        [localtime] ((time: *const time_t) -> parts: Any, => report::date(time, false))
        [localtime_r] ((time: *const time_t, out: Any) -> parts: Any, => report::date(time, false))
        [gmtime] ((time: *const time_t) -> parts: Any, => report::date(time, true))
        [gmtime_r] ((time: *const time_t, out: Any) -> parts: Any, => report::date(time, true))

        [connect] ((socket: c_int, address: *const sockaddr, size: c_uint) -> code: c_int, => report::network())
        [write] ((file: c_int, data: Any, size: usize) -> count: isize, => report::sent(file))
        [writev] ((file: c_int, parts: Any, length: c_int) -> count: isize, => report::sent(file))
        [send] ((socket: c_int, data: Any, size: usize, flags: c_int) -> count: isize, => report::sent(socket))
        [sendmsg] ((socket: c_int, message: Any, flags: c_int) -> count: isize, => report::sent(socket))
        [sendto] ((socket: c_int, data: Any, size: usize, flags: c_int, to: Any, to_size: c_uint) -> count: isize,
            => report::sent(socket))

        [system] ((command: Text) -> code: c_int, _reported = report::command_line(command) => ())
        [popen] ((command: Text, mode: Text) -> stream: Any, _reported = report::command_line(command) => ())
    };
    hooks.push(Hook { name: "dlsym", real: &REAL_DLSYM, replacement: (dlsym as *const ()).addr() });
    hooks
}

static REAL_DLSYM: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// A library that is loaded during a run is hooked when its first symbol is looked up, before it is called.
///
/// What `dlsym` finds depends on its return address, so this must jump to it, not call it. The same holds for
/// `dlopen`, which is why that is not hooked.
#[unsafe(naked)]
unsafe extern "C" fn dlsym() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {before}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        before = sym before_dlsym,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]",
        "bl {before}",
        "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32",
        "br x16",
        before = sym before_dlsym,
    );
}

extern "C" fn before_dlsym() -> Any {
    // An unobserved thread is skipped: an import hooks what it loaded when it ends.
    if log::is_recording() {
        keeping_errno(super::hook_loaded_libraries);
    }
    REAL_DLSYM.load(Relaxed)
}
