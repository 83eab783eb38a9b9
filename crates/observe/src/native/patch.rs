//! Pointing the import slots of loaded objects at the hooks.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use plt_rs::{DynamicLibrary, LoadedLibrary};

use super::hooks::{Hook, hooks};

/// Relocation types, from the processor's ELF supplement: a pointer in data, a GOT slot and a PLT slot.
const RELOCATIONS: [u32; 3] = if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

/// The version of glibc's oldest symbols. `__xstat` and its relatives have no default version since 2.33.
const BASE_VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

/// The loader's count of loads at the last scan.
static SCANNED_LOADS: AtomicU64 = AtomicU64::new(0);

/// Its count of unloads, and the addresses of the objects that were patched since the last of them.
static PATCHED: Mutex<(u64, BTreeSet<usize>)> = Mutex::new((0, BTreeSet::new()));

pub(super) fn patch_new_objects() {
    let (loads, _) = with_loader_list_locked(|counts| counts);
    if loads == SCANNED_LOADS.load(SeqCst) {
        return;
    }
    let listed: BTreeSet<_> = plt_rs::collect_modules().iter().map(LoadedLibrary::addr).collect();
    // An object is listed before it is relocated. `dladdr` waits for a `dlopen` on another thread to finish.
    base_address(patch_new_objects as *mut c_void);
    let hooks: Vec<_> = hooks().into_iter().filter(resolve).collect();
    with_loader_list_locked(|(_, unloads)| {
        let Ok(mut patched) = PATCHED.try_lock() else { return };
        if patched.0 != unloads {
            *patched = (unloads, BTreeSet::new());
        }
        for object in plt_rs::collect_modules() {
            if listed.contains(&object.addr()) && patched.1.insert(object.addr()) {
                patch(object, &hooks);
            }
        }
        SCANNED_LOADS.store(loads, SeqCst);
    });
}

/// Calls `work` with the counts of loads and unloads. No object is added or unmapped meanwhile.
fn with_loader_list_locked<T>(mut work: impl FnMut((u64, u64)) -> T) -> T {
    type Callback<'a> = &'a mut dyn FnMut((u64, u64));

    unsafe extern "C" fn call_once(info: *mut libc::dl_phdr_info, _: usize, callback: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `callback` is the one below.
        unsafe { (*callback.cast::<Callback<'_>>())(((*info).dlpi_adds, (*info).dlpi_subs)) };
        1
    }

    let mut result = None;
    let mut callback: Callback<'_> = &mut |counts| result = Some(work(counts));
    // SAFETY: the callback outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call_once), (&raw mut callback).cast()) };
    result.expect("the program itself is always listed")
}

fn base_address(address: *mut c_void) -> *mut c_void {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` takes any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &raw mut info);
        info.dli_fbase
    }
}

/// Finds the function that the hook passes its calls on to. Returns false if libc has none.
fn resolve(hook: &Hook) -> bool {
    if hook.real.load(SeqCst).is_null() {
        let name = std::ffi::CString::new(hook.name).expect("no name has a NUL");
        // SAFETY: these calls only look up a C string.
        let found = unsafe {
            let program = base_address(libc::getauxval(libc::AT_PHDR) as *mut c_void);
            match libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) {
                found if found.is_null() => libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), BASE_VERSION.as_ptr()),
                // A program that is not position-independent answers with a stub, which would lead to the hook.
                found if base_address(found) == program => libc::dlsym(libc::RTLD_NEXT, name.as_ptr()),
                found => found,
            }
        };
        hook.real.store(found, SeqCst);
    }
    !hook.real.load(SeqCst).is_null()
}

fn patch(object: LoadedLibrary<'_>, hooks: &[Hook]) {
    let base = object.addr();
    let range = |header: plt_rs::ProgramHeader<'_>| {
        base + header.virtual_addr()..base + header.virtual_addr() + header.memory_size()
    };
    let segments: Vec<_> = object.load_headers().map(range).collect();
    let is_inside = |address: usize| segments.iter().any(|segment| segment.contains(&address));
    // libc, and a preloaded library that stands in for it, would report their own inner calls.
    if hooks.iter().any(|hook| is_inside(hook.real.load(SeqCst).addr())) {
        return;
    }
    // SAFETY: the call has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page_of = |address: usize| address - address % page_size;
    let relro = object.program_headers().find(|header| header.header_type() == libc::PT_GNU_RELRO).map(range);
    // The loader rounds both ends down when it makes the range read-only.
    let read_only = relro.map_or(0..0, |relro| page_of(relro.start)..page_of(relro.end));

    let Ok(object) = DynamicLibrary::initialize(object) else { return };
    let Some(symbols) = object.symbols() else { return };
    let tables = [object.addend_relocs(), object.plt_rela()];
    for relocation in tables.into_iter().flatten().flat_map(|table| table.entries()) {
        let (kind, address) = (relocation.symbol_type(), base + relocation.r_offset as usize);
        if !RELOCATIONS.contains(&kind) || relocation.r_addend != 0 || address % size_of::<usize>() != 0 {
            continue;
        }
        let name = symbols.resolve_name(relocation.symbol_index() as usize, object.string_table());
        let Some(hook) = name.and_then(|name| hooks.iter().find(|hook| hook.name == name)) else { continue };
        // SAFETY: the relocation names an aligned pointer in an object that cannot be unmapped now.
        let slot = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
        // A pointer in data, as in SQLite's table of system calls, may have been changed on purpose.
        if kind == RELOCATIONS[0] && slot.load(SeqCst) != hook.real.load(SeqCst).addr() {
            continue;
        }
        let protect = |protection| {
            // SAFETY: the page holds only relocated data, and stays readable.
            !read_only.contains(&address)
                || unsafe { libc::mprotect(page_of(address) as *mut c_void, page_size, protection) } == 0
        };
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            slot.store(hook.replacement, SeqCst);
            protect(libc::PROT_READ);
        }
    }
}
