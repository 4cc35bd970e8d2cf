//! What Linux and macOS share.

mod fatal;
mod file;
mod hooks;
mod process;
pub mod signals;
mod stderr;
mod threads;

use core::ptr;

pub use file::KeptFile;
pub use hooks::install;
pub use process::Unix;
pub use threads::spawn;

/// Reads a clock, in nanoseconds. Safe in a signal handler.
#[inline]
pub fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn end_preloaded_profiler() {
    let address = ptr::with_exposed_provenance::<()>(symbol(c"tickprof_end_preloaded"));
    // SAFETY: it is null, or the shared library's function of that name, which has this type.
    let end = unsafe { core::mem::transmute::<*const (), Option<extern "C" fn()>>(address) };
    end.inspect(|end| end());
}

/// The address of a symbol that the C library may lack, or 0.
pub fn symbol(name: &core::ffi::CStr) -> usize {
    // SAFETY: the name ends in a zero. The program must not find our error later.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address.expose_provenance()
    }
}
