//! Daemon threads that are inside Rust code when the interpreter exits.
//!
//! Before 3.14, CPython ends such a thread with `pthread_exit`. With glibc that unwinds the stack, which would
//! drop Python references without the GIL and then abort the process. From 3.14 on, CPython parks the thread
//! instead, and this module does the same for the older versions.
//!
//! C code would use the `pthread_cleanup_push` macro. Rust cannot, so this calls the functions that the macro
//! expands to, in today's `pthread.h` and in older ones. Despite their underscores they are versioned symbols of
//! glibc's ABI. PyO3's own guard is not enough: it covers only PyO3's calls that take the GIL, and the interpreter
//! also takes the GIL inside any Python code that we call.
//!
//! With other C libraries this module is empty. musl's `pthread_exit` runs the clean-up handlers and ends the
//! thread without unwinding, so no Rust destructor runs and there is nothing to prevent.

/// Makes this thread stop where it is, if the interpreter exits under it. Call it before running Python code.
#[inline]
pub fn park_at_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
    glibc::HANDLERS.try_with(|_| ()).unwrap_or_default();
}

/// glibc keeps two lists of clean-up entries for a thread that ends. It runs an entry before unwinding any frame if
/// the entry lies outside the thread's stack. Each thread gets one entry in each list:
///
/// - A *routine*, which is called. Any `longjmp`, such as the one in SciPy's `quad`, removes it from its list.
/// - A *jump buffer*, which is jumped to and has a small stack of its own. It survives a `longjmp`. But a thread
///   that ends there for any other reason cannot unwind its frames, so the routine is tried first.
#[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
mod glibc {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    /// Room for a `struct _pthread_cleanup_buffer` of `pthread.h`.
    type Routine = [usize; 4];
    /// Room for a `__pthread_unwind_buf_t` of `pthread.h`, on any processor.
    type JumpBuffer = [u128; 64];

    const STACK_BYTES: usize = 64 << 10;
    /// An upper bound on the stack that the frames leading to `set_jump_buffer` use.
    const FRAME_BYTES: usize = 4 << 10;

    // SAFETY: the C library and CPython export these, with these signatures.
    unsafe extern "C" {
        fn _pthread_cleanup_push(
            entry: *mut Routine,
            run: extern "C-unwind" fn(*mut c_void) -> !,
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(entry: *mut Routine, execute: c_int);
        fn __sigsetjmp(jump_buffer: *mut JumpBuffer, save_mask: c_int) -> c_int;
        fn __pthread_register_cancel(jump_buffer: *mut JumpBuffer);
        fn __pthread_unregister_cancel(jump_buffer: *mut JumpBuffer);
        #[cfg_attr(not(Py_3_13), link_name = "_Py_IsFinalizing")]
        fn Py_IsFinalizing() -> c_int;
    }
    // SAFETY: as above.
    unsafe extern "C-unwind" {
        fn __pthread_unwind_next(jump_buffer: *mut JumpBuffer) -> !;
    }

    #[repr(C)]
    struct Entries {
        stack: [u128; STACK_BYTES / size_of::<u128>()],
        jump_buffer: JumpBuffer,
        routine: Routine,
    }

    thread_local! {
        pub static HANDLERS: Handlers = Handlers::install();
        /// Null unless they are in glibc's lists.
        static ENTRIES: Cell<*mut Entries> = const { Cell::new(null_mut()) };
    }

    /// Owns the thread's entries, which are on the heap.
    pub struct Handlers(*mut Entries);

    impl Handlers {
        fn install() -> Self {
            let entries =
                Box::into_raw(Box::<std::mem::MaybeUninit<Entries>>::new_uninit()).cast::<Entries>();
            ENTRIES.set(entries);
            // SAFETY: the stack is aligned and unused, and nothing on it unwinds. Both entries are large enough,
            // and are unlinked before they are freed.
            unsafe {
                let (stack, jump_buffer) =
                    ((&raw mut (*entries).stack).cast::<u8>(), &raw mut (*entries).jump_buffer);
                psm::on_stack(stack, STACK_BYTES, || set_jump_buffer(jump_buffer));
                // Those frames have returned, so clear them. An unwinder treats a return address of zero as the end
                // of the stack.
                stack.add(STACK_BYTES - FRAME_BYTES).write_bytes(0, FRAME_BYTES);
                __pthread_register_cancel(jump_buffer);
                _pthread_cleanup_push(&raw mut (*entries).routine, thread_is_ending, null_mut());
            }
            Self(entries)
        }
    }

    impl Drop for Handlers {
        fn drop(&mut self) {
            unlink();
            // SAFETY: they came from such a `Box`, and glibc no longer knows of them.
            drop(unsafe { Box::from_raw(self.0.cast::<std::mem::MaybeUninit<Entries>>()) });
        }
    }

    /// # Safety
    /// `place` must be writable, and the stack that this runs on must be kept for as long as it is registered.
    #[inline(never)]
    unsafe fn set_jump_buffer(jump_buffer: *mut JumpBuffer) {
        // SAFETY: the call may return a second time. What follows then uses no variable and never returns, so
        // it does not matter what has become of this frame.
        if unsafe { __sigsetjmp(jump_buffer, 0) } != 0 {
            thread_is_ending(null_mut());
        }
    }

    fn unlink() -> *mut Entries {
        let entries = ENTRIES.replace(null_mut());
        if !entries.is_null() {
            // SAFETY: this thread linked both. Each call only puts back the head that its list had before.
            unsafe {
                _pthread_cleanup_pop(&raw mut (*entries).routine, 0);
                __pthread_unregister_cancel(&raw mut (*entries).jump_buffer);
            }
        }
        entries
    }

    /// Parks the thread if the interpreter is exiting, and otherwise lets it end.
    #[inline(never)]
    extern "C-unwind" fn thread_is_ending(_: *mut c_void) -> ! {
        // SAFETY: it only reads an atomic, and needs no thread state.
        while unsafe { Py_IsFinalizing() } != 0 {
            std::thread::park();
        }
        let entries = unlink();
        // SAFETY: glibc came here through one of the entries, so they were linked. Nothing here needs dropping.
        unsafe { __pthread_unwind_next(&raw mut (*entries).jump_buffer) }
    }
}
