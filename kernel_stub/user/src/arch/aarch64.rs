pub fn trap([mut result, first, second, third]: [usize; 4]) -> usize {
    // SAFETY: the kernel checks the arguments, and changes no register but the result's.
    unsafe {
        core::arch::asm!("svc #0", inout("x0") result, in("x1") first, in("x2") second, in("x3") third);
    }
    result
}
