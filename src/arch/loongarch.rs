//! LoongArch with 64 bits.

use crate::format::Architecture;
use crate::word::Word;

pub(crate) const NATIVE: Architecture = Architecture::LoongArch64;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp, link);
    // SAFETY: only reads registers. The outputs are named so that none of them can be ra.
    unsafe {
        core::arch::asm!(
            "pcaddi $t0, 0", "move $t1, $sp", "move $t2, $fp", "move $t3, $ra",
            out("$t0") pc, out("$t1") sp, out("$t2") fp, out("$t3") link,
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
            "ld.d {}, {}, 0", lateout(reg) value, in(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

/// # Safety
/// As on the architectures whose tables are read.
#[inline]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    [0; 4]
}
