    .pushsection .boot, "ax"
    .syntax unified
    .arm
vectors:
    .rept 6
    b .
    .endr
    b timer_entry
    b .

    .global _start
    .type _start, %function
_start:
    adr r0, vectors
    mcr p15, 0, r0, c12, c0, 0
    cps #0x12                           @ interrupts have the other stack
    ldr sp, =process_stack_top
    cps #0x1f
    ldr sp, =stack_top
    mov r11, #0
    bl kernel_main

    .type timer_entry, %function
timer_entry:
    sub lr, lr, #4
    push {r0-r3, r12, lr}
    mov r0, lr
    cps #0x1f
    mov r1, sp
    mov r3, lr
    cps #0x12
    mrs r2, spsr
    tst r2, #0x20                       @ Thumb code has its frame in r7
    moveq r2, r11
    movne r2, r7
    bl on_timer
    ldm sp!, {r0-r3, r12, pc}^
    .ltorg
    .popsection
