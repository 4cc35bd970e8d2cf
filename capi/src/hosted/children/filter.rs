//! Whether the program has installed a seccomp filter, which may kill it for looking at a file.
//!
//! Asking the kernel is itself a system call, so the calls that install one leave a note here.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::process;

/// The process whose memory this is. A child of `vfork` only borrows it.
static OWNER: AtomicU32 = AtomicU32::new(0);
static IS_FOR_GOOD: AtomicBool = AtomicBool::new(false);
/// The thread whose child of `vfork` has a filter, or zero.
static LENDER: AtomicUsize = AtomicUsize::new(0);

fn this_thread() -> usize {
    // SAFETY: it has no conditions, and makes no system call.
    unsafe { libc::pthread_self() as usize }
}

extern "C" fn take_ownership() {
    match is_installed() {
        true => IS_FOR_GOOD.store(true, SeqCst),
        false => OWNER.store(process::id(), SeqCst),
    }
}

pub fn prepare() {
    take_ownership();
    // SAFETY: the hook is a plain function.
    unsafe { libc::pthread_atfork(None, None, Some(take_ownership)) };
}

pub fn is_installed() -> bool {
    IS_FOR_GOOD.load(SeqCst) || LENDER.load(SeqCst) != 0
}

/// Makes no system call if there is a filter already.
#[cold]
pub fn before_installing() {
    if LENDER.load(SeqCst) == this_thread() {
        return;
    }
    let is_lent = !is_installed()
        && process::id() != OWNER.load(SeqCst)
        && LENDER.compare_exchange(0, this_thread(), SeqCst, SeqCst).is_ok();
    IS_FOR_GOOD.fetch_or(!is_lent, SeqCst);
}

/// A child of `vfork` takes its note back before `leave`, an `exec` or an exit: its parent has no filter.
pub fn around_leaving<T>(leave: impl FnOnce() -> T) -> T {
    let was_lent = LENDER.compare_exchange(this_thread(), 0, SeqCst, SeqCst).is_ok();
    let result = leave();
    if was_lent && LENDER.compare_exchange(0, this_thread(), SeqCst, SeqCst).is_err() {
        IS_FOR_GOOD.store(true, SeqCst);
    }
    result
}
