/* Without firmware, QEMU enters in machine mode, where floating point traps. */
        .section .boot, "ax"
        .globl _start
_start: lla t0, trap_entry
        csrw mtvec, t0
        lla sp, boot_stack + 4096
        li s0, 0
        call kernel_main

        .macro each_register operation
        .irp number, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \operation x\number, 8 * \number(sp)
        .endr
        .endm

        .text
        .balign 4
trap_entry:
        addi sp, sp, -8 * 32
        each_register sd
        csrr t0, mepc
        sd t0, 0(sp)
        mv a0, sp
        csrr a1, mcause
        call trap
        mv sp, a0
        ld t0, 0(sp)
        csrw mepc, t0
        each_register ld
        addi sp, sp, 8 * 32
        mret
