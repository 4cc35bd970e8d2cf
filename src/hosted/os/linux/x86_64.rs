//! Signal contexts on x86_64.

use libc::{
    REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};

use crate::hosted::platform::ThreadRegisters;

/// Bytes below the stack pointer that a signal leaves alone.
pub const RED_ZONE: usize = 128;

#[inline]
fn register(context: &libc::ucontext_t, which: i32) -> usize {
    context.uc_mcontext.gregs[which as usize] as usize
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
