use core::arch::{asm, naked_asm};

#[unsafe(naked)]
pub extern "C" fn count_down(count: usize, fp: usize) {
    naked_asm!("mv a2, fp", "mv fp, a1", "2: addi a0, a0, -1", "bnez a0, 2b", "mv fp, a2", "ret")
}

#[unsafe(naked)]
pub extern "C" fn changed_registers(count: usize) -> usize {
    naked_asm!(
        r"
        addi sp, sp, -256
        .irp n, 1,3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        sd x\n, \n * 8(sp)
        li x\n, 0x700 + \n
        .if \n >= 16
        sd x\n, (15 - \n) * 8(sp)
        .endif
        .endr
    2:  addi a0, a0, -1
        bnez a0, 2b
        .irp n, 1,3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        xori x\n, x\n, 0x700 + \n
        or a0, a0, x\n
        .if \n >= 16
        ld x\n, (15 - \n) * 8(sp)
        xori x\n, x\n, 0x700 + \n
        or a0, a0, x\n
        .endif
        ld x\n, \n * 8(sp)
        .endr
        addi sp, sp, 256
        ret
        "
    )
}

/// Resets the machine through OpenSBI.
pub fn reset() -> ! {
    const SYSTEM_RESET: usize = 0x5352_5354;
    const COLD: usize = 1;
    // SAFETY: nothing runs afterwards.
    unsafe {
        asm!("ecall", "j .", in("a7") SYSTEM_RESET, in("a6") 0, in("a0") COLD, in("a1") 0, options(noreturn))
    }
}
