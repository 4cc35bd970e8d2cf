//! Functions with a variable number of arguments, which stable Rust cannot define.

/// Defines `$name(first, words…)` as `$call(first, list of the words)`. The words that came in
/// registers are stored right below those on the stack.
macro_rules! with_words_in_a_list {
    ($name:ident, $call:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                "stp x29, x30, [sp, #-80]!",
                "mov x29, sp",
                "str x1, [sp, #24]",
                "stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]",
                "stp x6, x7, [sp, #64]",
                "add x1, sp, #24",
                "bl {call}",
                "ldp x29, x30, [sp], #80",
                "ret",
                call = sym $call,
            )
        }
    };
}
pub(super) use with_words_in_a_list;
