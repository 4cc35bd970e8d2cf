//! Signal contexts on x86_64.

use libc::{
    REG_EFL, REG_R8, REG_R10, REG_R11, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX,
    REG_RIP, REG_RSI, REG_RSP,
};

use crate::hosted::platform::ThreadRegisters;

/// Bytes below the stack pointer that a signal leaves alone.
pub const RED_ZONE: usize = 128;
/// The length of `syscall`.
const CALL_BYTES: usize = 2;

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
        after => after == CALL_BYTES,
    }
}

/// Whether a call that is restarted can be told from one that has yet to be made.
pub(super) const SHOWS_RESTARTS: bool = true;

/// The number and first arguments of the system call that is about to be restarted.
#[inline]
pub(super) fn next_call(context: &libc::ucontext_t) -> Option<(usize, [usize; 4])> {
    let value = |which| register(context, which);
    (value(REG_RCX).wrapping_sub(value(REG_RIP)) == CALL_BYTES)
        .then(|| (value(REG_RAX), [REG_RDI, REG_RSI, REG_RDX, REG_R10].map(value)))
}

/// `syscall` leaves the flags in r11.
pub(super) fn is_at_call(context: &libc::ucontext_t) -> bool {
    register(context, REG_R11) == register(context, REG_EFL)
}

/// Steps over the call, as if it had failed with `EINTR`.
pub(super) fn interrupt_call(saved: &mut libc::mcontext_t) {
    saved.gregs[REG_RIP as usize] += CALL_BYTES as i64;
    saved.gregs[REG_RAX as usize] = -i64::from(libc::EINTR);
}
