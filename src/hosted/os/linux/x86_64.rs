//! Signal contexts on x86_64.

use core::mem::offset_of;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{
    REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};

use crate::hosted::internals;
use crate::hosted::platform::ThreadRegisters;
use crate::{Registers, StackReader};

/// Bytes below the stack pointer that a signal leaves alone.
pub const RED_ZONE: usize = 128;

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
pub(super) fn registers(context: &libc::ucontext_t) -> ThreadRegisters {
    const NAMED: [i32; 8] =
        [REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP];
    let which = |number: usize| NAMED.get(number).copied().unwrap_or(REG_R8 + number as i32 - 8);
    let general = core::array::from_fn(|number| register(context, which(number)));
    ThreadRegisters::all(register(context, REG_RIP), general)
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
pub fn interrupted_by_signal(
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
    Some(internals::registers(saved(REG_RIP)?, saved(REG_RSP)?, saved(REG_RBP)?, 0))
}
