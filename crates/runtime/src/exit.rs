//! Daemon threads that are inside Rust code when the interpreter exits.
//!
//! Before 3.14, CPython ends such a thread with `pthread_exit`. With glibc that unwinds the stack, which would
//! drop Python references without the GIL and then abort the process. From 3.14 on, CPython parks the thread
//! instead, and this module does the same for the older versions.

/// Makes this thread stop where it is, if the interpreter exits under it. Call it before running Python code.
#[inline]
pub fn park_at_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
    glibc::HANDLERS.try_with(|_| ()).unwrap_or_default();
}

/// glibc has two lists of what to do when a thread ends, and turns to an entry of either before it unwinds
/// any frame, if that entry lies outside the thread's stack. Each thread gets one entry in each:
///
/// - A *routine*, which is called. Any `longjmp` drops it from its list, as one in SciPy's `quad` does.
/// - A *landing place*, which is jumped to and has a small stack of its own. It survives a `longjmp`, but a
///   thread that ends there for any other reason cannot unwind its frames, so the routine comes first.
#[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
mod glibc {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    /// Room for a `struct _pthread_cleanup_buffer` of `pthread.h`.
    type Routine = [usize; 4];
    /// Room for a `__pthread_unwind_buf_t` of `pthread.h`, on any processor.
    type LandingPlace = [u128; 64];

    const STACK_BYTES: usize = 64 << 10;
    /// More than the frames that lead to `mark_landing_place` take.
    const FRAME_BYTES: usize = 4 << 10;

    // SAFETY: the C library and CPython export these, with these signatures.
    unsafe extern "C" {
        fn _pthread_cleanup_push(
            entry: *mut Routine,
            run: extern "C-unwind" fn(*mut c_void) -> !,
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(entry: *mut Routine, execute: c_int);
        fn __sigsetjmp(place: *mut LandingPlace, save_mask: c_int) -> c_int;
        fn __pthread_register_cancel(place: *mut LandingPlace);
        fn __pthread_unregister_cancel(place: *mut LandingPlace);
        #[cfg_attr(not(Py_3_13), link_name = "_Py_IsFinalizing")]
        fn Py_IsFinalizing() -> c_int;
    }
    // SAFETY: as above.
    unsafe extern "C-unwind" {
        fn __pthread_unwind_next(place: *mut LandingPlace) -> !;
    }

    #[repr(C)]
    struct Entries {
        stack: [u128; STACK_BYTES / size_of::<u128>()],
        place: LandingPlace,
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
                let (stack, place) = ((&raw mut (*entries).stack).cast::<u8>(), &raw mut (*entries).place);
                psm::on_stack(stack, STACK_BYTES, || mark_landing_place(place));
                // Those frames have returned. An unwinder takes a return address of zero for the stack's end.
                stack.add(STACK_BYTES - FRAME_BYTES).write_bytes(0, FRAME_BYTES);
                __pthread_register_cancel(place);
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
    unsafe fn mark_landing_place(place: *mut LandingPlace) {
        // SAFETY: the call may return a second time. What follows then uses no variable and never returns, so
        // it does not matter what has become of this frame.
        if unsafe { __sigsetjmp(place, 0) } != 0 {
            thread_is_ending(null_mut());
        }
    }

    fn unlink() -> *mut Entries {
        let entries = ENTRIES.replace(null_mut());
        if !entries.is_null() {
            // SAFETY: this thread linked both. Each call only puts back the head that its list had before.
            unsafe {
                _pthread_cleanup_pop(&raw mut (*entries).routine, 0);
                __pthread_unregister_cancel(&raw mut (*entries).place);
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
        unsafe { __pthread_unwind_next(&raw mut (*entries).place) }
    }
}
