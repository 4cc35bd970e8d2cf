//! Keeping the sampling signal out of a mask that is only meant to block everything.
//!
//! The program still finds it in the mask that it reads back. One that it sends itself is put back
//! by the handler. A program that blocks just this signal has a use for it, and sampling moves on.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use libc::{SIG_UNBLOCK, sigismember, sigset_t};
use tickprof::hosted::__preload::{BLANKET, leave_signal, may_stay_unblocked, sampling_signal};

use super::original::stand_in;
use crate::hosted::setup::STARTED_BY_PRELOAD;

/// The profiler's own masks have this one, which the C library keeps from a program's.
const CANCELLATION: c_int = 32;

type Change = unsafe extern "C-unwind" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

/// # Safety
/// The sets are null or valid.
unsafe fn change(original: Change, how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the caller vouches for the sets, and the first word of one has all signals' bits.
    unsafe {
        let Some(signal) = STARTED_BY_PRELOAD.load(SeqCst).then(sampling_signal).flatten() else {
            return original(how, new, old);
        };
        let is_own = || new.cast::<u64>().read() >> (CANCELLATION - 1) & 1 == 1;
        let blocks = !new.is_null() && how != SIG_UNBLOCK && sigismember(new, signal) == 1;
        let mut without_ours = None;
        if blocks && sigismember(new, BLANKET) != 1 && sigismember(new, libc::SIGWINCH) != 1 {
            leave_signal();
        } else if blocks
            && sigismember(new, BLANKET) == 1
            && !is_own()
            && may_stay_unblocked(signal, true)
        {
            libc::sigdelset(without_ours.insert(new.read()), signal);
        }
        let result = original(how, without_ours.as_ref().map_or(new, core::ptr::from_ref), old);
        if result == 0
            && !old.is_null()
            && sigismember(old, BLANKET) == 1
            && may_stay_unblocked(signal, false)
        {
            libc::sigaddset(old, signal);
        }
        result
    }
}

stand_in! {
    fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int, else -1,
    |original| change(original, how, new, old);
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int, else libc::ENOSYS,
    |original| change(original, how, new, old);
}
