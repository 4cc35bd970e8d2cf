use core::arch::{asm, naked_asm};

#[unsafe(naked)]
pub extern "C" fn count_down(count: usize, fp: usize) {
    naked_asm!("mov x2, x29", "mov x29, x1", "2: subs x0, x0, #1", "b.ne 2b", "mov x29, x2", "ret")
}

#[unsafe(naked)]
pub extern "C" fn changed_registers(count: usize) -> usize {
    naked_asm!(
        r"
        sub sp, sp, #112
        .irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30
        str x\n, [sp, #(\n - 18) * 8]
        .endr
        .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        mov x\n, #0x700 + \n
        .if \n <= 16
        stur x\n, [sp, #-8 * \n]
        .endif
        .endr
    2:  subs x0, x0, #1
        b.ne 2b
        .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        sub x\n, x\n, #0x700 + \n
        orr x0, x0, x\n
        .if \n <= 16
        ldur x\n, [sp, #-8 * \n]
        sub x\n, x\n, #0x700 + \n
        orr x0, x0, x\n
        .endif
        .endr
        .irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30
        ldr x\n, [sp, #(\n - 18) * 8]
        .endr
        add sp, sp, #112
        ret
        "
    )
}

/// Resets the machine through PSCI.
pub fn reset() -> ! {
    const SYSTEM_RESET: usize = 0x8400_0009;
    // SAFETY: nothing runs afterwards.
    unsafe { asm!("hvc #0", "b .", in("x0") SYSTEM_RESET, options(noreturn)) }
}
