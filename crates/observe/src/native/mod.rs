//! Seeing what native code does, by redirecting each loaded library's imports of libc's functions.

#![allow(unsafe_code, reason = "the hooks stand in for C functions")]

/// Picks one of two groups of items by whether the hooks can be built for the target.
macro_rules! if_supported {
    ({ $($yes:item)* } else { $($no:item)* }) => {
        $(#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))] $yes)*
        $(#[cfg(not(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64"))))] $no)*
    };
}

if_supported!({
    mod hooks;
    mod patch;
    mod report;

    /// Whether files that native code uses are seen. `LIVESCOPE_NO_NATIVE_HOOKS` turns that off.
    pub fn sees_native_code() -> bool {
        static IS_ON: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        *IS_ON.get_or_init(|| std::env::var_os("LIVESCOPE_NO_NATIVE_HOOKS").is_none())
    }

    /// Hooks the libraries that have been loaded since the last call.
    pub(crate) fn hook_loaded_libraries() {
        if sees_native_code() {
            crate::unobserved(patch::patch_new_objects);
        }
    }
} else {
    /// Whether files that native code uses are seen. On this platform they are not.
    pub fn sees_native_code() -> bool {
        false
    }

    pub(crate) fn hook_loaded_libraries() {}
});
