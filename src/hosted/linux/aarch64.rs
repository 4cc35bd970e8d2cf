//! Signal contexts on aarch64.

use crate::hosted::capture;
use crate::{Registers, StackReader};

pub(super) fn learn_from(_installed: &libc::sigaction) {}

#[inline]
pub(super) fn registers(context: &libc::ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    capture::registers(
        saved.pc as usize,
        saved.sp as usize,
        saved.regs[29] as usize,
        saved.regs[30] as usize,
    )
}

/// Whether a system call was cut short. One that will be restarted leaves no trace in the registers.
#[inline]
pub(super) fn was_asleep(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.regs[0] as i64 == -i64::from(libc::EINTR)
}

/// Nothing to do: the kernel puts a frame record under each signal handler, and the walk follows it.
pub(in crate::hosted) fn interrupted_by_signal(
    _: usize,
    _: usize,
    _: &impl StackReader,
) -> Option<Registers> {
    None
}
