//! 32-bit Arm, of any profile.

use crate::format::Architecture;
use crate::word::Word;

/// Stable Rust does not give the profile, but only a Cortex-M lacks atomics of 64 bits.
pub(crate) const NATIVE: Architecture =
    if cfg!(all(target_os = "none", not(target_has_atomic = "64"))) {
        Architecture::CortexM
    } else {
        Architecture::Arm
    };

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp, link);
    // SAFETY: only reads registers. The outputs are named so that none of them can be lr. The pc
    // reads as the address of the third instruction.
    unsafe {
        core::arch::asm!(
            "mov r0, pc", "mov r1, sp", "mov r2, r{fp}", "mov r3, lr",
            fp = const if matches!(NATIVE, Architecture::CortexM) { 7 } else { 11 },
            out("r0") pc, out("r1") sp, out("r2") fp, out("r3") link,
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

/// # Safety
/// As on the architectures whose tables are read.
#[inline]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    [0; 4]
}

/// Unprivileged code cannot turn them off, and runs `body` as it is.
#[cfg(not(target_has_atomic = "ptr"))]
#[inline(always)]
pub(crate) fn without_interrupts<T>(body: impl FnOnce() -> T) -> T {
    let primask: usize;
    // SAFETY: the mask is put back below.
    unsafe {
        core::arch::asm!("mrs {}, primask", "cpsid i", out(reg) primask, options(nostack, preserves_flags));
    }
    let result = body();
    // SAFETY: this is the mask that was in force.
    unsafe {
        core::arch::asm!("msr primask, {}", in(reg) primask, options(nostack, preserves_flags))
    };
    result
}
