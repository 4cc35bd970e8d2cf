/* Without firmware, QEMU enters in machine mode; under OpenSBI, in supervisor mode. Floating point
   traps in the first. */
#if __riscv_xlen == 64
#define WORD 8
#define LOAD ld
#define STORE sd
#else
#define WORD 4
#define LOAD lw
#define STORE sw
#endif
#if defined(UNDER_SBI)
#define MODE(name) s##name
#else
#define MODE(name) m##name
#endif

        .section .boot, "ax"
        .globl _start
_start: lla t0, trap_entry
        csrw MODE(tvec), t0
        lla sp, boot_stack + 4096
        li s0, 0x7ff0                   /* as a bootloader leaves it */
        call kernel_main

        .macro each_register operation
        .irp number, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \operation x\number, WORD * \number(sp)
        .endr
        .endm

        .text
        .balign 4
trap_entry:
        addi sp, sp, -WORD * 32
        each_register STORE
        csrr t0, MODE(epc)
        STORE t0, 0(sp)
        mv a0, sp
        csrr a1, MODE(cause)
        call trap
        mv sp, a0
        LOAD t0, 0(sp)
        csrw MODE(epc), t0
        each_register LOAD
        addi sp, sp, WORD * 32
        MODE(ret)
