//! Signal contexts on aarch64.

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
