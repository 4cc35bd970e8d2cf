/* An Armv7-A's start on QEMU's `virt`. It runs at LINKED, by short descriptors or with -DLONG by long
   ones, and its task runs in user mode. Interrupts move to the stack of system calls. */

#define RAM 0x40000000
#define LINKED 0x80000000
#define GIC 0x08000000
#define USER 0x10
#define SUPERVISOR 0x13
#define SYSTEM 0x1f

        .syntax unified
        .arm
        .macro function name
        .type \name, %function
\name:
        .endm
        .macro finish name
        .size \name, . - \name
        .endm

        .section .vectors, "ax"
        .globl _start
        function _start
        ldr r0, =tables - LINKED + RAM
#ifdef LONG
        mov r1, #0
        mcrr p15, 0, r0, r1, c2
        mov r0, #1 << 31
        mcr p15, 0, r0, c2, c0, 2
#else
        mcr p15, 0, r0, c2, c0, 0
        mov r0, #1
        mcr p15, 0, r0, c3, c0, 0
#endif
        mrc p15, 0, r0, c1, c0, 0
        orr r0, #1
        mcr p15, 0, r0, c1, c0, 0
        isb
        ldr pc, =1f
1:      ldr r0, =vectors
        mcr p15, 0, r0, c12, c0, 0
        ldr r0, =GIC
        mov r1, #1
        str r1, [r0]
        add r0, #0x10000
        str r1, [r0]
        mov r1, #0xff
        str r1, [r0, #4]
        ldr sp, =stack_top
        cps #SYSTEM
        ldr sp, =task_stack_top
        cps #USER
        bl task
        .ltorg
        finish _start

        .balign 32
        function vectors
        b .
        b .
        b call_entry
        b .
        b .
        b .
        b interrupt_entry
        b .
        finish vectors

        function call_entry
        sub sp, #8
        stmia sp, {sp, lr}^
        push {r0-r12, lr}
        mrs r0, spsr
        push {r0, r1}
        bl serve
        pop {r0, r1}
        msr spsr_cxsf, r0
        pop {r0-r12, lr}
        ldmia sp, {sp, lr}^
        add sp, #8
        movs pc, lr
        finish call_entry

        function interrupt_entry
        sub lr, #4
        srsdb sp!, #SUPERVISOR
        cps #SUPERVISOR
        push {r0-r3, r12, lr}
        ldr r0, =GIC + 0x10000
        ldr r1, [r0, #0xc]
        str r1, [r0, #0x10]
        bl in_interrupt
        pop {r0-r3, r12, lr}
        rfeia sp!
        .ltorg
        finish interrupt_entry

/* The devices and the RAM lie where they are, and the RAM also at LINKED, in small pages. */
        .section .rodata
        .balign 16384
tables:
#ifdef LONG
        .long 0x441, 0, RAM + 0x441, 0, directory - LINKED + RAM + 3, 0
        .balign 4096
directory:
        .long pages - LINKED + RAM + 3, 0
#define PAGE(address) .long address + 0x443, 0
#else
        .org 4 * (GIC >> 20)
        .long GIC + 0xc02
        .org 4 * (RAM >> 20)
        .long RAM + 0xc02
        .org 4 * (LINKED >> 20)
        .long pages - LINKED + RAM + 1
#define PAGE(address) .long address + 0x32
#endif
        .balign 4096
pages:
        page = RAM
        .rept 256
        PAGE(page)
        page = page + 4096
        .endr
