/* Calls `root` on a stack of its own. The frame at its top is a bootloader's: its return address
   is outside the program. Also has the two marks by which a dump finds its binary. */

#if defined(__x86_64__)
#define WORD .quad
#define START lea boot_frame(%rip), %rsp; mov %rsp, %rbp; call root
#define STAY jmp
#elif defined(__i386__)
#define WORD .long
#define START mov $boot_frame, %esp; mov %esp, %ebp; call root
#define STAY jmp
#elif defined(__aarch64__)
#define WORD .quad
#define START adrp x29, boot_frame; add x29, x29, :lo12:boot_frame; mov sp, x29; bl root
#define STAY b
#elif defined(__arm__)
#define WORD .long
#define START ldr r0, =boot_frame; mov sp, r0; mov r7, r0; mov r11, r0; bl root
#define STAY b
        .syntax unified
        .type _start, %function
#elif defined(__loongarch__)
#define WORD .quad
#define START la.local $sp, boot_frame; la.local $fp, boot_frame_end; bl root
#define STAY b
#else
#if __riscv_xlen == 64
#define WORD .quad
#else
#define WORD .long
#endif
#define START .option norelax; lla sp, boot_frame; lla s0, boot_frame_end; call root
#define STAY j
#endif

        .text
        .globl _start, finished, tickprof_landmark
_start:
        START
finished:
        STAY finished
tickprof_landmark:
        STAY tickprof_landmark

#ifdef __arm__
/* Each entry of `.ARM.exidx` names one of these, which would bring in all of GCC's unwinder. */
        .globl __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1
        __aeabi_unwind_cpp_pr0 = tickprof_landmark
        __aeabi_unwind_cpp_pr1 = tickprof_landmark
#endif

        .data
        .globl anchor, stack_top
anchor:
        .ascii "\307tickprof\235\036\244\143\360\013\130"
        .balign 16
        .skip 0x18000, 0x55
boot_frame:
        WORD 0, 0x7c04
boot_frame_end:
        .balign 16
stack_top:
        WORD 0

        .section .note.GNU-stack, "", %progbits
