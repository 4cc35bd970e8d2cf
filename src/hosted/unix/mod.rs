//! What Linux and macOS share.

mod fatal;
mod file;
mod fork;
mod pages;
pub(super) mod signals;
mod threads;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

#[cfg(target_os = "linux")]
pub(super) use self::{file::KeptFile, fork::is_forked_child};
pub(super) use file::{OutputFile, claim_file, write_to_stderr};
pub(super) use fork::without_interference;
pub(super) use pages::Pages;
pub(super) use threads::{at_exit, spawn};

use super::Error;
use super::settings::Settings;

/// Sets the hooks that a session needs. They stay, and do nothing without one.
pub(super) fn install(settings: &Settings) -> Result<(), Error> {
    stay_loaded();
    fork::install()?;
    threads::notice_end_of_this_thread();
    if settings.flush_on_signals { fatal::install() } else { Ok(()) }
}

/// In a shared library, a `dlclose` would take the code away from under the threads and hooks.
fn stay_loaded() {
    static IS_PINNED: AtomicBool = AtomicBool::new(false);
    if IS_PINNED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: zero is a valid `Dl_info`, and the name that `dladdr` gives has a terminator.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        if libc::dladdr(stay_loaded as *const _, &mut info) != 0
            && libc::dlopen(info.dli_fname, flags).is_null()
        {
            // This is the program itself, which must not find our error later.
            libc::dlerror();
        }
    }
}

/// Reads a clock, in nanoseconds. Safe in a signal handler.
#[inline]
pub(super) fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub(super) fn process_cpu_time() -> u64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

#[cfg(target_os = "linux")]
pub(super) fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ }
}
