/* A LoongArch's start on QEMU's `virt`. The kernel runs in a direct window, and its task in user mode,
   on a stack that only the page tables map. */

#define WINDOW 0x9000000000000000
#define MAPPED_STACK 0x40000000
#define CRMD 0
#define PRMD 1
#define ECFG 4
#define ESTAT 5
#define ERA 6
#define EENTRY 0xc
#define PGDL 0x19
#define PGD 0x1b
#define PWCL 0x1c
#define STLBPS 0x1e
#define SAVE0 0x30
#define TICLR 0x44
#define TLBRENTRY 0x88
#define TLBRSAVE 0x8b
#define TLBREHI 0x8e
#define DMW0 0x180

        .macro function name
        .type \name, @function
\name:
        .endm
        .macro finish name
        .size \name, . - \name
        .endm
        .macro set register, value
        li.d $t0, \value
        csrwr $t0, \register
        .endm
        .macro set_address register, name, less
        la.abs $t0, \name - \less
        csrwr $t0, \register
        .endm

        .section .vectors, "ax"
        .globl _start
        function _start
        set DMW0, WINDOW | 9
        la.abs $t0, 1f
        jr $t0
        /* Three levels of nine bits each. */
1:      set PWCL, 12 | 9 << 5 | 21 << 10 | 9 << 15 | 30 << 20 | 9 << 25
        set STLBPS, 12
        set TLBREHI, 12
        set_address PGDL, tables, WINDOW
        set_address TLBRENTRY, refill, WINDOW
        set_address EENTRY, trap_entry, 0
        set_address SAVE0, stack_top, 0
        set ECFG, 1 << 11
        set CRMD, 0x13
        li.d $sp, MAPPED_STACK + 4096
        bl task
        finish _start

        .balign 4096
        function refill
        csrwr $t0, TLBRSAVE
        csrrd $t0, PGD
        lddir $t0, $t0, 2
        lddir $t0, $t0, 1
        ldpte $t0, 0
        ldpte $t0, 1
        tlbfill
        csrrd $t0, TLBRSAVE
        ertn
        finish refill

        .macro each operation
        .irp number, 1, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 20, 22
        \operation $r\number, $sp, 8 * \number
        .endr
        .endm

        .balign 4096
        function trap_entry
        csrwr $t0, SAVE0 + 1
        csrwr $t1, SAVE0 + 2
        move $t1, $sp
        csrrd $t0, PRMD
        andi $t0, $t0, 3
        beqz $t0, 1f
        csrrd $sp, SAVE0
1:      addi.d $sp, $sp, -272
        st.d $t1, $sp, 8 * 3
        csrrd $t0, SAVE0 + 1
        csrrd $t1, SAVE0 + 2
        st.d $t0, $sp, 8 * 12
        each st.d
        csrrd $t0, ERA
        st.d $t0, $sp, 256
        csrrd $t0, PRMD
        st.d $t0, $sp, 264
        csrrd $t0, ESTAT
        andi $t0, $t0, 1 << 11
        bnez $t0, 2f
        ld.d $t0, $sp, 256
        addi.d $t0, $t0, 4
        st.d $t0, $sp, 256
        bl serve
        b 3f
2:      set TICLR, 1
        bl in_interrupt
3:      ld.d $t0, $sp, 256
        csrwr $t0, ERA
        ld.d $t0, $sp, 264
        csrwr $t0, PRMD
        each ld.d
        ld.d $t0, $sp, 8 * 12
        ld.d $sp, $sp, 8 * 3
        ertn
        finish trap_entry

        .data
        .balign 4096
tables: .quad 0, directory - WINDOW
        .balign 4096
directory:
        .quad pages - WINDOW
        .balign 4096
        /* Valid, dirty, and user mode's. */
pages:  .quad task_stack_top - 4096 - WINDOW + 0xf
        .balign 4096
