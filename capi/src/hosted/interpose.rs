//! Sampling the threads of a preloaded program that are started with every signal blocked.
//!
//! Libraries such as liblzma do that to keep the program's signals off their workers. Only the shared
//! library has this, since in a static one it would replace the C library's function for good.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use tickprof::hosted::__preload::sampling_signal;

use super::setup::STARTED_BY_PRELOAD;

type Create = unsafe extern "C" fn(*mut c_void, *const c_void, *const c_void, *mut c_void) -> c_int;

fn next_create() -> Option<Create> {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: the name has a terminator, and what it names has the type `Create`.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            NEXT.store(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()), Relaxed);
        }
        core::mem::transmute::<*mut c_void, Option<Create>>(NEXT.load(Relaxed))
    }
}

/// A new thread inherits its creator's mask, so the sampling signal is taken out of that meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    start: *const c_void,
    argument: *mut c_void,
) -> c_int {
    let Some(create) = next_create() else { return libc::ENOSYS };
    let signal = sampling_signal().filter(|_| STARTED_BY_PRELOAD.load(SeqCst));
    // SAFETY: the arguments are the caller's, unchanged. Zero is an empty set, and valid to write.
    unsafe {
        let Some(signal) = signal else { return create(thread, attributes, start, argument) };
        let [mut own, mut before]: [libc::sigset_t; 2] = core::mem::zeroed();
        libc::sigaddset(&mut own, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &own, &mut before);
        let result = create(thread, attributes, start, argument);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
