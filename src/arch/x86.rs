//! 32-bit x86.

use crate::format::Architecture;

pub(crate) const NATIVE: Architecture = Architecture::I386;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp);
    // SAFETY: pops the one word that it pushes. The outputs are named so that none can be ebp.
    unsafe {
        core::arch::asm!(
            "call 2f", "2: pop eax", "mov ecx, esp", "mov edx, ebp",
            out("eax") pc, out("ecx") sp, out("edx") fp,
            options(nomem, preserves_flags),
        );
    }
    [pc, sp, fp, 0]
}
