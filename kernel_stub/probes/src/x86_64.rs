use core::arch::{asm, naked_asm};

#[unsafe(naked)]
pub extern "C" fn count_down(count: usize, fp: usize) {
    naked_asm!("xchg rbp, rsi", "2: dec rdi", "jnz 2b", "mov rbp, rsi", "ret")
}

#[unsafe(naked)]
pub extern "C" fn changed_registers(count: usize) -> usize {
    naked_asm!(
        r"
        .irp register, rbx, rbp, r12, r13, r14, r15
        push \register
        .endr
        .irp slot, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16
        mov qword ptr [rsp - 8 * \slot], 0x5a00 + \slot
        .endr
        .set .Lvalue, 0x7100
        .irp register, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
        .set .Lvalue, .Lvalue + 1
        mov \register, offset .Lvalue
        .endr
        stc
    2:  dec rdi
        jnz 2b
        sbb rdi, -1                     # `dec` keeps the carry, so this leaves 0
        .set .Lvalue, 0x7100
        .irp register, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
        .set .Lvalue, .Lvalue + 1
        xor \register, offset .Lvalue
        or rdi, \register
        .endr
        .irp slot, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16
        mov rax, [rsp - 8 * \slot]
        xor rax, 0x5a00 + \slot
        or rdi, rax
        .endr
        mov rax, rdi
        .irp register, r15, r14, r13, r12, rbp, rbx
        pop \register
        .endr
        ret
        "
    )
}

/// A triple fault: with an empty interrupt table, not even the double fault has a handler.
pub fn reset() -> ! {
    static EMPTY_TABLE: [u16; 5] = [0; 5];
    // SAFETY: nothing runs afterwards.
    unsafe { asm!("lidt [{}]", "ud2", in(reg) &EMPTY_TABLE, options(noreturn)) }
}
