//! x86, with 32 bits and with 64.

use crate::Registers;
use crate::format::{Architecture, Flags};
use crate::word::Word;

pub(crate) const NATIVE: Architecture =
    if cfg!(target_arch = "x86") { Architecture::I386 } else { Architecture::X86_64 };

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    let (pc, sp, fp);
    // SAFETY: leaves the stack as it was. The outputs are named so that none is the frame pointer.
    unsafe {
        #[cfg(target_arch = "x86")]
        core::arch::asm!(
            "call 2f", "2: pop eax", "mov ecx, esp", "mov edx, ebp",
            out("eax") pc, out("ecx") sp, out("edx") fp,
            options(nomem, preserves_flags),
        );
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") pc, out("rcx") sp, out("rdx") fp,
            options(nomem, nostack, preserves_flags),
        );
    }
    [pc, sp, fp, 0]
}

#[inline]
pub(super) fn peek(word: &Word) -> usize {
    let value;
    // SAFETY: one aligned load of a live word, which is atomic.
    unsafe {
        core::arch::asm!(
            "mov {}, [{}]", lateout(reg) value, in(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    value
}

/// CR0, CR3 and CR4.
///
/// # Safety
/// The CPU is in ring 0.
#[inline]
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
    /// `frame` points at the saved frame pointer, with all that the CPU pushed above it.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_interrupt_frame(frame: *const [usize; 4]) -> Self {
        const INTERRUPTS_ENABLED: usize = 1 << 9;
        const VIRTUAL_8086: usize = 1 << 17;
        // SAFETY: the caller vouches for these four words.
        let [fp, pc, cs, eflags] = unsafe { frame.read_volatile() };
        let is_user = cs & 3 != 0 || eflags & VIRTUAL_8086 != 0;
        let above = frame.wrapping_add(1).cast::<usize>();
        let has_sp = is_user || cfg!(target_arch = "x86_64");
        // SAFETY: the CPU pushes the stack pointer, unless it is an i386 that stays on its stack.
        let sp = if has_sp { unsafe { above.read_volatile() } } else { above.addr() };
        let mut registers = Self::new(pc, sp, fp, 0, is_user);
        registers.flags.set(Flags::MASKED, eflags & INTERRUPTS_ENABLED == 0);
        registers
    }
}

/// The interrupted code's [`Registers`], inside an `extern "x86-interrupt"` handler.
///
/// Such a handler is given no general registers, but the interrupted frame pointer is the first
/// thing that it pushes. This is a macro because a function, even an inlined one, would read its
/// own frame in a debug build. It works at every optimization level, with or without frame pointers.
///
/// # Safety
/// Use it in an `unsafe` block, in the handler's own body and not in a closure or a function that it
/// calls, for a vector that pushes no error code: any timer, and the NMI.
#[macro_export]
macro_rules! interrupted_registers {
    () => {{
        // A local that needs more alignment than the stack has forces a frame pointer.
        #[repr(align(32))]
        struct Aligned(::core::mem::MaybeUninit<u8>);
        let aligned = Aligned(::core::mem::MaybeUninit::uninit());
        let frame: *const u8;
        ::core::arch::asm!(
            ".if {word} == 8", "mov {0}, rbp", ".else", "mov {0}, ebp", ".endif",
            inout(reg) aligned.0.as_ptr() => frame,
            word = const ::core::mem::size_of::<usize>(),
            options(readonly, nostack, preserves_flags),
        );
        $crate::Registers::from_interrupt_frame(frame.cast())
    }};
}
