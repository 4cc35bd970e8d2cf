//! Functions with a variable number of arguments, which stable Rust cannot define, and system calls.

use core::ffi::c_long;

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

/// # Safety
/// The kernel may do that call with these arguments.
pub unsafe fn system_call(call: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    let result: c_long;
    // SAFETY: the caller vouches for the call, and these are the kernel's registers.
    unsafe {
        core::arch::asm!(
            "syscall", inlateout("rax") call => result, out("rcx") _, out("r11") _,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
        );
    }
    result
}
