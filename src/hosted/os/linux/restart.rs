//! Giving back the `EINTR` that the sampling signal took from a signal of the program's.
//!
//! A kernel tick just before a call blocks leaves our signal due until the call is woken. If a signal
//! of the program's wakes it, ours may be delivered first. The first alone decides whether the call
//! is restarted, so it would block again although the program's handler is there to end it.

use core::ffi::{c_int, c_long, c_short};
use core::mem;

use super::arch;
use crate::hosted::os::unix::signals;

/// What a call that a signal can end is waiting for.
#[derive(Clone, Copy)]
pub enum Wait {
    Descriptor(c_int, c_short),
    Other,
}

/// The wait that the thread is about to go into, or back into, if its registers are those of one.
#[inline]
pub fn next_wait(context: &libc::ucontext_t) -> Option<Wait> {
    const FUTEX_OPERATION: c_int = 0x7f;
    let (number, arguments) = arch::next_call(context)?;
    let [first, second, third, fourth] = arguments.map(|argument| argument as c_int);
    let waits = match number as c_long {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg
        | libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_mq_timedreceive => return Some(Wait::Descriptor(first, libc::POLLIN)),
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg
        | libc::SYS_mq_timedsend => return Some(Wait::Descriptor(first, libc::POLLOUT)),
        libc::SYS_futex => {
            [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(second & FUTEX_OPERATION))
        }
        libc::SYS_fcntl => [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&second),
        libc::SYS_flock => second & (libc::LOCK_NB | libc::LOCK_UN) == 0,
        libc::SYS_wait4 => third & libc::WNOHANG == 0,
        libc::SYS_waitid => fourth & libc::WNOHANG == 0,
        // Most of these never wait, so it must be known that this one has.
        libc::SYS_connect | libc::SYS_openat | libc::SYS_ioctl | libc::SYS_splice => {
            arch::SHOWS_RESTARTS
        }
        _ => false,
    };
    waits.then_some(Wait::Other)
}

/// Whether a signal that is pending behind `ours` would have ended `wait`. A thread that was only
/// about to make the call may fail too: its signal could as well have come a moment later.
#[cold]
pub fn is_interrupted(wait: Wait, ours: c_int, context: &libc::ucontext_t) -> bool {
    arch::is_at_call(context)
        && has_interrupting_signal(ours, &context.uc_sigmask)
        && match wait {
            Wait::Descriptor(descriptor, events) => !is_ready(descriptor, events),
            Wait::Other => true,
        }
}

fn has_interrupting_signal(ours: c_int, blocked: &libc::sigset_t) -> bool {
    // SAFETY: zero is an empty set, and it is valid to write.
    let pending = unsafe {
        let mut pending = mem::zeroed();
        libc::sigpending(&mut pending);
        pending
    };
    // SAFETY: the set is valid.
    let has = |set: &libc::sigset_t, signal| unsafe { libc::sigismember(set, signal) == 1 };
    (1..=64)
        .filter(|&signal| signal != ours && has(&pending, signal) && !has(blocked, signal))
        .any(|signal| signals::interrupts_calls(&signals::current(signal)))
}

/// Not through the C library's `poll`, where a thread can be cancelled.
fn is_ready(fd: c_int, events: c_short) -> bool {
    let mut polled = libc::pollfd { fd, events, revents: 0 };
    let mut at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both outlive the call, which is given no mask.
    unsafe {
        libc::syscall(libc::SYS_ppoll, &mut polled, 1_usize, &mut at_once, 0_usize, 0_usize) != 0
    }
}
