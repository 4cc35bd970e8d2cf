//! What Linux and macOS share.

mod fatal;
mod file;
mod hooks;
pub mod signals;
mod stderr;
mod threads;

use core::ffi::{CStr, c_void};

#[cfg(target_os = "linux")]
pub use file::KeptFile;
pub use hooks::install;
pub use threads::spawn;

/// Reads a clock, in nanoseconds. Safe in a signal handler.
#[inline]
pub fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The address of a symbol that the C library may lack, or 0.
pub fn symbol(name: &CStr) -> usize {
    // SAFETY: the name ends in a zero. The program must not find our error later.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address.expose_provenance()
    }
}

/// The path by which the loader opened the file that has `address`.
///
/// # Safety
/// That file stays loaded for as long as the result is used.
pub unsafe fn file_of(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zero is a valid `Dl_info`, and the name that `dladdr` gives has a terminator.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        let is_known = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(info.dli_fname))
    }
}

/// Completes the dump of a profiler that preloading started, which may be another copy's.
pub fn end_preloaded_profiler() {
    let address = core::ptr::with_exposed_provenance::<()>(symbol(c"tickprof_end_preloaded"));
    // SAFETY: it is null, or the shared library's function of that name, which has this type.
    let end = unsafe { core::mem::transmute::<*const (), Option<extern "C" fn()>>(address) };
    end.inspect(|end| end());
}

/// It takes no descriptor.
pub fn is_writable(path: &std::path::Path) -> bool {
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else {
        return false;
    };
    // SAFETY: the path has a terminator.
    unsafe { libc::access(path.as_ptr(), libc::W_OK) == 0 }
}
