//! aarch64.

use crate::format::Architecture;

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
