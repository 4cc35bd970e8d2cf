//! What x86 has alike with 32 bits and with 64.

use crate::format::Flags;
use crate::word::Word;

#[inline]
pub(crate) fn peek(word: &Word) -> usize {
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

#[inline]
pub(super) fn sample_flags(is_user: bool, eflags: usize) -> Flags {
    const INTERRUPTS_ENABLED: usize = 1 << 9;
    let mut flags = Flags::empty();
    flags.set(Flags::USER, is_user);
    flags.set(Flags::MASKED, eflags & INTERRUPTS_ENABLED == 0);
    flags
}

/// The interrupted code's [`Registers`](crate::Registers), inside an `extern "x86-interrupt"` handler.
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
