pub fn trap([mut result, first, second, third]: [usize; 4]) -> usize {
    // SAFETY: the kernel checks the arguments, and changes no register but the result's.
    unsafe {
        core::arch::asm!("int 48", inout("rdi") result, in("rsi") first, in("rdx") second, in("rcx") third);
    }
    result
}
