//! Functions with a variable number of arguments, which stable Rust cannot define, and system calls.

use core::ffi::c_long;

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

/// # Safety
/// The kernel may do that call with these arguments.
pub unsafe fn system_call(call: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    let result: c_long;
    // SAFETY: the caller vouches for the call, and these are the kernel's registers.
    unsafe {
        core::arch::asm!(
            "svc 0", in("x8") call, inlateout("x0") a as c_long => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
        );
    }
    result
}
