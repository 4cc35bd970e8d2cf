//! 32-bit x86.

use super::x86_common::sample_flags;
pub(crate) use super::x86_common::{paging_registers, peek};
use crate::Registers;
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

impl Registers {
    /// Reads an interrupt frame, for `interrupted_registers!`.
    ///
    /// # Safety
    /// `frame` points at the saved ebp, with all that the CPU pushed above it.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_interrupt_frame(frame: *const [usize; 4]) -> Self {
        const VIRTUAL_8086: usize = 1 << 17;
        // SAFETY: the caller vouches for these four words.
        let [fp, pc, cs, eflags] = unsafe { frame.read_volatile() };
        let is_user = cs & 3 != 0 || eflags & VIRTUAL_8086 != 0;
        let above = frame.wrapping_add(1).cast::<usize>();
        // SAFETY: the CPU pushes esp when it leaves another ring, and else stays on the same stack.
        let sp = if is_user { unsafe { above.read_volatile() } } else { above.addr() };
        Self { pc, sp, fp, link: 0, flags: sample_flags(is_user, eflags) }
    }
}
