//! x86_64.

use super::x86_common::sample_flags;
pub(crate) use super::x86_common::{paging_registers, peek};
use crate::Registers;
use crate::format::Architecture;

pub(crate) const NATIVE: Architecture = Architecture::X86_64;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp);
    // SAFETY: only reads registers. The outputs are named so that none of them can be rbp.
    unsafe {
        core::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") pc, out("rcx") sp, out("rdx") fp,
            options(nomem, nostack, preserves_flags),
        );
    }
    [pc, sp, fp, 0]
}

impl Registers {
    /// Reads an interrupt frame, for `interrupted_registers!`.
    ///
    /// # Safety
    /// `frame` points at the saved rbp, with the CPU's rip, cs, rflags and rsp above it.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_interrupt_frame(frame: *const [usize; 5]) -> Self {
        // SAFETY: the caller vouches for these five words.
        let [fp, pc, cs, rflags, sp] = unsafe { frame.read_volatile() };
        Self { pc, sp, fp, link: 0, flags: sample_flags(cs & 3 != 0, rflags) }
    }
}
