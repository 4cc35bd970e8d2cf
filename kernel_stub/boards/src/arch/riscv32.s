    .pushsection .boot, "ax"
    .global _start
_start:
    lla t0, timer_entry
    csrw mtvec, t0
    lla sp, stack_top
    li fp, 0
    call kernel_main

    .macro each_scratch_register operation
    .irp number, 1,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31
    \operation x\number, 4 * \number(sp)
    .endr
    .endm

    .balign 4
timer_entry:
    addi sp, sp, -128
    each_scratch_register sw
    csrr a0, mepc
    addi a1, sp, 128
    mv a2, fp
    mv a3, ra
    jal on_timer
    each_scratch_register lw
    addi sp, sp, 128
    mret
    .popsection
