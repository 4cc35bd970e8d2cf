    .pushsection .boot, "ax"
    .macro each_scratch_register operation
    .irp number, 1,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20
    \operation $r\number, $sp, 8 * \number
    .endr
    .endm

timer_entry:                            # at the start of a page
    addi.d $sp, $sp, -176
    each_scratch_register st.d
    csrrd $a0, 6
    addi.d $a1, $sp, 176
    move $a2, $fp
    move $a3, $ra
    bl on_timer
    each_scratch_register ld.d
    addi.d $sp, $sp, 176
    ertn

    .global _start
_start:
    la.pcrel $t0, timer_entry
    csrwr $t0, 12
    la.pcrel $sp, stack_top
    move $fp, $zero
    bl kernel_main
    .popsection
