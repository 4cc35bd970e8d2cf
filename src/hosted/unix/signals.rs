//! Putting a signal handler in front of the program's own.

use core::ffi::{c_int, c_void};
use core::mem;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicU64};
use std::boxed::Box;

use crate::hosted::Error;

pub(in crate::hosted) type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What each signal did before the profiler took it. The values are leaked.
static PREVIOUS: [AtomicPtr<libc::sigaction>; 65] = [const { AtomicPtr::new(ptr::null_mut()) }; 65];

/// A bit for each signal that has ever had our handler.
static TAKEN: AtomicU64 = AtomicU64::new(0);

pub(super) fn was_taken(signal: c_int) -> bool {
    TAKEN.load(SeqCst) >> (signal - 1) & 1 != 0
}

pub(in crate::hosted) fn all() -> libc::sigset_t {
    // SAFETY: zero is a valid set, and it is valid to write.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

/// Sets the calling thread's mask, and returns the one before.
pub(in crate::hosted) fn set_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *mask;
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut before) };
    before
}

pub(in crate::hosted) fn current(signal: c_int) -> libc::sigaction {
    // SAFETY: zero is a valid action, and it is valid to write.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// Installs `handler`, unless it is installed. No other signal can interrupt it.
pub(in crate::hosted) fn take_over(
    signal: c_int,
    handler: Handler,
    flags: c_int,
) -> Result<(), Error> {
    let before = current(signal);
    if before.sa_sigaction == handler as usize {
        return Ok(());
    }
    // A handler that came after ours may call ours, which would then call it, without end.
    if has_handler(&before) && was_taken(signal) {
        return Err(Error::setting(
            "the profiler's signal",
            signal,
            "one that the program has not taken over since",
        ));
    }
    TAKEN.fetch_or(1 << (signal - 1), SeqCst);
    if let Some(previous) = PREVIOUS.get(signal as usize) {
        previous.store(Box::into_raw(Box::new(before)), SeqCst);
    }
    let mut action = before;
    action.sa_sigaction = handler as usize;
    action.sa_mask = all();
    // On the signal stack where there is one: a coroutine's own may have no room.
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | flags;
    // SAFETY: the action is valid, and its handler has the form that `SA_SIGINFO` calls for.
    let failed = unsafe { libc::sigaction(signal, &action, ptr::null_mut()) } != 0;
    if failed { Err(Error::last("install a signal handler")) } else { Ok(()) }
}

pub(in crate::hosted) fn has_handler(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

/// Calls the handler that the program had, with the mask that it asked for. False if it had none.
///
/// # Safety
/// The arguments are those that the system gave to a [`Handler`].
#[inline(never)]
pub(in crate::hosted) unsafe fn pass_on(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) -> bool {
    // SAFETY: it is null or leaked.
    let previous = PREVIOUS
        .get(signal as usize)
        .and_then(|previous| unsafe { previous.load(SeqCst).as_ref() });
    let Some(action) = previous.filter(|action| has_handler(action)) else { return false };
    // SAFETY: the sets are valid, `context` is a `ucontext_t`, and the flag says which form the
    // handler has.
    unsafe {
        if let Some(context) = context.cast::<libc::ucontext_t>().as_ref() {
            let mut mask = context.uc_sigmask;
            if action.sa_flags & libc::SA_NODEFER == 0 {
                libc::sigaddset(&mut mask, signal);
            }
            for other in (1..65).filter(|&other| libc::sigismember(&action.sa_mask, other) == 1) {
                libc::sigaddset(&mut mask, other);
            }
            set_mask(&mask);
        }
        if action.sa_flags & libc::SA_RESETHAND != 0 {
            PREVIOUS[signal as usize].store(ptr::null_mut(), SeqCst);
        }
        if action.sa_flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(action.sa_sigaction)(signal, info, context);
        } else {
            mem::transmute::<usize, unsafe extern "C" fn(c_int)>(action.sa_sigaction)(signal);
        }
    }
    true
}
