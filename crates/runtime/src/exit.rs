//! Daemon threads that are inside Rust code when the interpreter exits.

/// Makes this thread stop where it is, if the interpreter exits under it. Call it before running Python code.
///
/// Before 3.14, CPython ends such a thread with `pthread_exit`. With glibc that unwinds the stack, which would
/// drop Python references without the GIL and then abort the process. From 3.14 on, CPython parks it, as this does.
#[inline]
pub fn park_at_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
    glibc::HANDLER.try_with(|_| ()).unwrap_or_default();
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    /// Room for a `struct _pthread_cleanup_buffer` of `pthread.h`.
    type Buffer = [usize; 4];

    // SAFETY: the C library and CPython export these, with these signatures.
    unsafe extern "C" {
        fn _pthread_cleanup_push(buffer: *mut Buffer, run: extern "C" fn(*mut c_void), argument: *mut c_void);
        fn _pthread_cleanup_pop(buffer: *mut Buffer, execute: c_int);
        #[cfg_attr(not(Py_3_13), link_name = "_Py_IsFinalizing")]
        fn Py_IsFinalizing() -> c_int;
    }

    thread_local!(pub static HANDLER: Handler = Handler::install());

    /// It is on the heap, because glibc runs a handler that is outside the stack before it unwinds any frame.
    pub struct Handler(*mut Buffer);

    impl Handler {
        fn install() -> Self {
            let buffer = Box::into_raw(Box::default());
            // SAFETY: the buffer is large enough, and is unlinked before it is freed.
            unsafe { _pthread_cleanup_push(buffer, park, null_mut()) };
            Self(buffer)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: this thread pushed the buffer, which came from a `Box`, and is now ending.
            unsafe {
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    extern "C" fn park(_: *mut c_void) {
        // SAFETY: it only reads an atomic, and needs no thread state.
        if unsafe { Py_IsFinalizing() } != 0 {
            loop {
                std::thread::park();
            }
        }
    }
}
