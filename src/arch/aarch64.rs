//! aarch64.

use crate::format::Architecture;
use crate::word::Word;

pub(crate) const NATIVE: Architecture = Architecture::Aarch64;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp, link);
    // SAFETY: only reads registers. The outputs are named so that none of them can be x30.
    unsafe {
        core::arch::asm!(
            "adr x9, .", "mov x10, sp", "mov x11, x29", "mov x12, x30",
            out("x9") pc, out("x10") sp, out("x11") fp, out("x12") link,
            options(nomem, nostack, preserves_flags),
        );
    }
    [pc, sp, fp, link]
}

#[inline]
pub(super) fn peek(word: &Word) -> usize {
    let value;
    // SAFETY: one aligned load of a live word, which is atomic.
    unsafe {
        core::arch::asm!(
            "ldr {}, [{}]", lateout(reg) value, in(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

/// SCTLR_EL1, TCR_EL1, TTBR0_EL1 and TTBR1_EL1.
///
/// # Safety
/// The CPU is in EL1 or above.
#[inline]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    let (sctlr, tcr, ttbr0, ttbr1);
    // SAFETY: only reads registers, which EL1 may.
    unsafe {
        core::arch::asm!(
            "mrs {}, sctlr_el1", "mrs {}, tcr_el1", "mrs {}, ttbr0_el1", "mrs {}, ttbr1_el1",
            out(reg) sctlr, out(reg) tcr, out(reg) ttbr0, out(reg) ttbr1,
            options(nomem, nostack, preserves_flags),
        );
    }
    [sctlr, tcr, ttbr0, ttbr1]
}
