//! What Linux and macOS share.

mod fatal;
mod file;
mod hooks;
pub mod signals;
mod stderr;
mod threads;

use core::ptr::{self, NonNull};

pub use file::{KeptFile, claim_file, open_stream};
pub use hooks::install;
pub use stderr::write_to_stderr;
pub use threads::spawn;

/// Reads a clock, in nanoseconds. Safe in a signal handler.
#[inline]
pub fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn process_cpu_time() -> u64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

pub fn map(len: usize) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
    // SAFETY: asks for a new mapping, anywhere.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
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
