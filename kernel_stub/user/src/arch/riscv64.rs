pub fn trap([mut result, first, second, third]: [usize; 4]) -> usize {
    // SAFETY: the kernel checks the arguments, and changes no register but the result's.
    unsafe {
        core::arch::asm!("ecall", inout("a0") result, in("a1") first, in("a2") second, in("a3") third);
    }
    result
}
