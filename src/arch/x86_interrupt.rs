//! The `x86-interrupt` calling convention, with 32 bits or 64.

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
