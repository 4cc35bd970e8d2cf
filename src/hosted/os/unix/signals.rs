//! Putting a signal handler in front of the program's own.
//!
//! A handler that the program installs later may call the one that it replaced, and ours may then
//! be put in front of that again. So each time has an entry point of its own, which passes on only
//! to the handler that it replaced, and marks the signal so that it never does so twice.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use core::{mem, ptr};
use std::io;
use std::sync::OnceLock;

use crate::hosted::error::Error;

type Entry = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

macro_rules! entries {
    ($($index:literal)*) => { [$(entry::<$index>),*] };
}
static ENTRIES: [Entry; 24] =
    entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
static TAKEN: [OnceLock<TakenSignal>; 24] = [const { OnceLock::new() }; 24];

struct TakenSignal {
    signal: c_int,
    handler: fn(&Delivery),
    previous: libc::sigaction,
    /// `previous` was for one signal only, and has had it.
    is_spent: AtomicBool,
}

/// One signal, while it is being handled.
pub struct Delivery {
    index: usize,
    pub signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
}

unsafe extern "C" fn entry<const INDEX: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    if let Some(taken) = TAKEN[INDEX].get() {
        (taken.handler)(&Delivery { index: INDEX, signal, info, context });
    }
}

/// Also with the two that glibc keeps for itself, or a cancellation could land in a handler of ours.
/// `pthread_sigmask` leaves those out again.
pub fn all() -> libc::sigset_t {
    let mut set = mem::MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: a set is plain bits.
    unsafe {
        set.as_mut_ptr().write_bytes(0xff, 1);
        set.assume_init()
    }
}

/// Sets the calling thread's mask, and returns the one before.
pub fn set_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *mask;
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut before) };
    before
}

pub fn current(signal: c_int) -> libc::sigaction {
    // SAFETY: zero is a valid action, and it is valid to write.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

pub fn has_handler(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

#[cfg(target_os = "linux")]
pub fn interrupts_calls(action: &libc::sigaction) -> bool {
    has_handler(action) && action.sa_flags & libc::SA_RESTART == 0
}

pub fn is_ours(action: &libc::sigaction) -> bool {
    ENTRIES.iter().any(|&entry| entry as usize == action.sa_sigaction)
}

/// Installs `handler`, unless one of ours is installed. No other signal can interrupt it. `flags`
/// is given the action that is replaced. The handler is never removed.
pub fn take_over(
    signal: c_int,
    handler: fn(&Delivery),
    flags: impl Fn(&libc::sigaction) -> c_int,
) -> Result<(), Error> {
    const OPERATION: &str = "install a signal handler";
    let mut previous = current(signal);
    if is_ours(&previous) && previous.sa_flags & libc::SA_SIGINFO == 0 {
        // The program has saved it with `signal`, and put it back without its flags and mask.
        let action = libc::sigaction {
            sa_mask: all(),
            sa_flags: libc::SA_SIGINFO | flags(&previous),
            ..previous
        };
        // SAFETY: the action is valid, and its handler has the form that `SA_SIGINFO` calls for.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    while !is_ours(&previous) {
        let is_suitable = |taken: &OnceLock<TakenSignal>| {
            let is_spent = AtomicBool::new(false);
            let taken = taken.get_or_init(|| TakenSignal { signal, handler, previous, is_spent });
            (taken.signal, taken.previous.sa_sigaction) == (signal, previous.sa_sigaction)
                && (!has_handler(&previous) || taken.previous.sa_flags == previous.sa_flags)
        };
        let Some(index) = TAKEN.iter().position(is_suitable) else {
            let source = io::Error::other(
                "the program keeps replacing it; choose another signal with TICKPROF_SIGNAL",
            );
            return Err(Error::System { operation: OPERATION, source });
        };
        TAKEN[index].get().inspect(|taken| taken.is_spent.store(false, SeqCst));
        let (mut action, mut replaced) = (previous, previous);
        (action.sa_sigaction, action.sa_mask) = (ENTRIES[index] as usize, all());
        action.sa_flags = libc::SA_SIGINFO | flags(&previous);
        // SAFETY: the actions are valid, and the handler has the form that `SA_SIGINFO` calls for.
        if unsafe { libc::sigaction(signal, &action, &mut replaced) } != 0 {
            return Err(Error::last(OPERATION));
        }
        if replaced.sa_sigaction == previous.sa_sigaction {
            break;
        }
        // The program has installed one meanwhile, and that is the one to pass on to.
        previous = replaced;
    }
    Ok(())
}

impl Delivery {
    /// A handler that was given ours by `signal` calls it with one argument, and the other two are
    /// then anything. Linux puts what they point at side by side, in one order or the other.
    fn has_arguments(&self) -> bool {
        const CONTEXT_BYTES_ON_X86: usize = 304;
        let (info, context) = (self.info.addr(), self.context.addr());
        cfg!(not(target_os = "linux"))
            || context.wrapping_sub(info) == size_of::<libc::siginfo_t>()
            || info.wrapping_sub(context) == CONTEXT_BYTES_ON_X86
    }

    /// Null or the system's.
    pub fn info(&self) -> *mut libc::siginfo_t {
        if self.has_arguments() { self.info } else { ptr::null_mut() }
    }

    /// Null or the system's.
    pub fn context(&self) -> *mut c_void {
        if self.has_arguments() { self.context } else { ptr::null_mut() }
    }

    /// Calls the handler that the program had, with the mask that it asked for. False if it had none.
    #[inline(never)]
    pub fn pass_on(&self) -> bool {
        let Some(taken) = TAKEN[self.index].get().filter(|taken| has_handler(&taken.previous))
        else {
            return false;
        };
        let (action, signal) = (&taken.previous, self.signal);
        if action.sa_flags & libc::SA_RESETHAND != 0 && taken.is_spent.swap(true, SeqCst) {
            return false;
        }
        // The last word of a `siginfo_t` is unused, but may hold anything. While the signal is being
        // passed on, it holds this and a bit for each entry point that it has been through.
        const MARK: u64 = 0x7469_636b << 32;
        let mut unused = 0;
        // SAFETY: the pointers are null or the system's. The sets are valid, and the flag says which
        // form the handler has.
        unsafe {
            let info = self.info();
            let word =
                if info.is_null() { &raw mut unused } else { info.add(1).cast::<u64>().sub(1) };
            let before = *word;
            let passed_by = if before >> 32 == MARK >> 32 { before } else { MARK };
            if passed_by >> self.index & 1 != 0 {
                return false;
            }
            *word = passed_by | 1 << self.index;
            if let Some(context) = self.context().cast::<libc::ucontext_t>().as_ref() {
                let mut mask = context.uc_sigmask;
                if action.sa_flags & libc::SA_NODEFER == 0 {
                    libc::sigaddset(&mut mask, signal);
                }
                for other in (1..65).filter(|&other| libc::sigismember(&action.sa_mask, other) == 1)
                {
                    libc::sigaddset(&mut mask, other);
                }
                set_mask(&mask);
            }
            if action.sa_flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, Entry>(action.sa_sigaction)(
                    signal,
                    self.info,
                    self.context,
                );
            } else {
                mem::transmute::<usize, unsafe extern "C" fn(c_int)>(action.sa_sigaction)(signal);
            }
            *word = before;
        }
        true
    }
}
