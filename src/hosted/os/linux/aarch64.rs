//! Signal contexts on aarch64.

use super::probe::is_readable;
use crate::hosted::platform::ThreadRegisters;

pub const RED_ZONE: usize = 0;

#[inline]
pub(super) fn registers(context: &libc::ucontext_t) -> ThreadRegisters {
    let saved = &context.uc_mcontext;
    let general =
        core::array::from_fn(|number| *saved.regs.get(number).unwrap_or(&saved.sp) as usize);
    ThreadRegisters::all(saved.pc as usize, general)
}

/// Whether a system call was cut short. One that will be restarted leaves no trace in the registers.
#[inline]
pub(super) fn was_asleep(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.regs[0] as i64 == -i64::from(libc::EINTR)
}

/// Whether a call that is restarted can be told from one that has yet to be made.
pub(super) const SHOWS_RESTARTS: bool = false;

/// The number and first arguments of the system call that comes next, if one [does](is_at_call).
#[inline]
pub(super) fn next_call(context: &libc::ucontext_t) -> Option<(usize, [usize; 4])> {
    let value = |number: usize| context.uc_mcontext.regs[number] as usize;
    Some((value(8), core::array::from_fn(value)))
}

pub(super) fn is_at_call(context: &libc::ucontext_t) -> bool {
    const SVC: u32 = 0xd400_0001;
    let pc = context.uc_mcontext.pc as usize;
    // Code can be mapped for execution alone.
    pc.is_multiple_of(4) && is_readable(pc)
        // SAFETY: it is aligned and readable, and the code that this thread is running stays mapped.
        && unsafe { core::ptr::with_exposed_provenance::<u32>(pc).read_volatile() } == SVC
}

/// Steps over the call, as if it had failed with `EINTR`.
pub(super) fn interrupt_call(saved: &mut libc::mcontext_t) {
    saved.pc += 4;
    saved.regs[0] = -i64::from(libc::EINTR) as u64;
}
