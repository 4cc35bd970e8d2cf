//! Functions with a variable number of arguments, which stable Rust cannot define.

/// Defines `$name(first, words…)` as `$call(first, list of the words)`. The words that came in
/// registers are pushed right below those on the stack, where the return address was.
macro_rules! with_words_in_a_list {
    ($name:ident, $call:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                "pop r11",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push r11",
                "call {call}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                call = sym $call,
            )
        }
    };
}
pub(super) use with_words_in_a_list;
