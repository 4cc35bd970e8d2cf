//! RISC-V, 32-bit and 64-bit.

use crate::format::Architecture;
use crate::word::Word;

pub(crate) const NATIVE: Architecture =
    if usize::BITS == 64 { Architecture::Riscv64 } else { Architecture::Riscv32 };

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp, link);
    // SAFETY: only reads registers. The outputs are named so that none of them can be ra.
    unsafe {
        core::arch::asm!(
            "auipc t0, 0", "mv t1, sp", "mv t2, s0", "mv t3, ra",
            out("t0") pc, out("t1") sp, out("t2") fp, out("t3") link,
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
            "lw {}, 0({})", lateout(reg) value, in(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

/// `satp`.
///
/// # Safety
/// The CPU is in supervisor mode, or in machine mode on a hart that has both.
#[inline]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    // A core without atomics has machine mode alone, and no such register.
    if cfg!(not(target_has_atomic = "ptr")) {
        return [0; 4];
    }
    let satp;
    // SAFETY: only reads a register, which these modes may.
    unsafe {
        core::arch::asm!("csrr {}, satp", out(reg) satp, options(nomem, nostack, preserves_flags));
    }
    [satp, 0, 0, 0]
}

/// It traps outside machine mode.
#[cfg(not(target_has_atomic = "ptr"))]
#[inline(always)]
pub(crate) fn without_interrupts<T>(body: impl FnOnce() -> T) -> T {
    const INTERRUPTS_ENABLED: usize = 1 << 3;
    let status: usize;
    // SAFETY: the bit is put back below.
    unsafe {
        core::arch::asm!(
            "csrrci {}, mstatus, {}", out(reg) status, const INTERRUPTS_ENABLED,
            options(nostack, preserves_flags),
        );
    }
    let result = body();
    // SAFETY: this turns them on only if they were.
    unsafe {
        core::arch::asm!(
            "csrs mstatus, {}", in(reg) status & INTERRUPTS_ENABLED,
            options(nostack, preserves_flags),
        );
    }
    result
}
