/* QEMU enters at EL1, where floating point traps. */
        .section .boot, "ax"
        .globl _start
_start: adr x0, vectors
        msr vbar_el1, x0
        adrp x0, boot_stack + 4096
        mov sp, x0
        mov x29, 0x7ff0                 /* as a bootloader leaves it */
        bl kernel_main

        .macro each_register operation
        .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        \operation x\number, [sp, 8 * \number]
        .endr
        .endm

        .text
        .balign 2048
vectors:
        .org vectors + 0x200
        b fault
        .org vectors + 0x280
        b trap_entry                    /* IRQ */
        .org vectors + 0x300
trap_entry:                             /* FIQ */
        sub sp, sp, 8 * 34
        each_register str
        mrs x0, elr_el1
        mrs x1, spsr_el1
        stp x0, x1, [sp, 8 * 31]
        mov x0, sp
        bl trap
        mov sp, x0
        ldp x0, x1, [sp, 8 * 31]
        msr elr_el1, x0
        msr spsr_el1, x1
        each_register ldr
        add sp, sp, 8 * 34
        eret

        .section .note.GNU-stack, "", %progbits
