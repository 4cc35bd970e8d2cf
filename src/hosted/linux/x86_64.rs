//! Signal contexts on x86_64.

use core::mem::offset_of;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{REG_RAX, REG_RBP, REG_RCX, REG_RIP, REG_RSP};

use crate::hosted::capture;
use crate::{Registers, StackReader};

/// Where signal handlers return to. The C library has one such place for all of them.
static RESTORER: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn register(context: &libc::ucontext_t, which: i32) -> usize {
    context.uc_mcontext.gregs[which as usize] as usize
}

pub(super) fn learn_from(installed: &libc::sigaction) {
    RESTORER.store(installed.sa_restorer.map_or(0, |restorer| restorer as usize), Relaxed);
}

#[inline]
pub(super) fn registers(context: &libc::ucontext_t) -> Registers {
    capture::registers(
        register(context, REG_RIP),
        register(context, REG_RSP),
        register(context, REG_RBP),
        0,
    )
}

/// Whether a system call was cut short, to fail or to be restarted. `syscall` leaves the address
/// after it in rcx.
#[inline]
pub(super) fn was_asleep(context: &libc::ucontext_t) -> bool {
    match register(context, REG_RCX).wrapping_sub(register(context, REG_RIP)) {
        0 => register(context, REG_RAX) as isize == -libc::EINTR as isize,
        after => after == 2,
    }
}

/// If `address` is where a signal handler returns to, the registers of the code that it interrupted.
pub(in crate::hosted) fn interrupted_by_signal(
    address: usize,
    sp: usize,
    stack: &impl StackReader,
) -> Option<Registers> {
    if address != RESTORER.load(Relaxed) {
        return None;
    }
    let saved = |which: i32| {
        stack.read(sp + offset_of!(libc::ucontext_t, uc_mcontext) + 8 * which as usize)
    };
    Some(capture::registers(saved(REG_RIP)?, saved(REG_RSP)?, saved(REG_RBP)?, 0))
}
