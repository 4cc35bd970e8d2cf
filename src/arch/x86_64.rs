//! x86_64.

use crate::Registers;
use crate::format::{Architecture, Flags};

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

/// CR0, CR3 and CR4.
///
/// # Safety
/// The CPU is in ring 0.
#[inline(always)]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    let (cr0, cr3, cr4);
    // SAFETY: only reads registers, which ring 0 may.
    unsafe {
        core::arch::asm!(
            "mov {}, cr0", "mov {}, cr3", "mov {}, cr4",
            out(reg) cr0, out(reg) cr3, out(reg) cr4,
            options(nomem, nostack),
        );
    }
    [cr0, cr3, cr4, 0]
}

impl Registers {
    /// Reads an interrupt frame, for `interrupted_registers!`.
    ///
    /// # Safety
    /// `frame` points at the saved rbp, with the CPU's rip, cs, rflags and rsp above it.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_interrupt_frame(frame: *const [usize; 5]) -> Self {
        const INTERRUPTS_ENABLED: usize = 1 << 9;
        // SAFETY: the caller vouches for these five words.
        let [fp, pc, cs, rflags, sp] = unsafe { frame.read_volatile() };
        let mut flags = Flags::empty();
        flags.set(Flags::USER, cs & 3 != 0);
        flags.set(Flags::MASKED, rflags & INTERRUPTS_ENABLED == 0);
        Self { pc, sp, fp, link: 0, flags }
    }
}
