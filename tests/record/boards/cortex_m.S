/* A Cortex-M's start. With -DPROCESS_STACK the task runs on the second stack, as under an RTOS. */

        .syntax unified
        .thumb
        .section .vectors, "a"
        .long stack_top, _start
        .fill 9, 4, 0
        .long serve, 0, 0, 0, in_interrupt

        .text
        .globl _start
        .type _start, %function
_start:
        /* A system call has a lower priority than SysTick. */
        ldr r0, =0xe000ed1c
        ldr r1, =0xc0000000
        str r1, [r0]
#ifdef __ARM_FP
        ldr r0, =0xe000ed88
        ldr r1, =0xf00000
        str r1, [r0]
#endif
#ifdef PROCESS_STACK
        /* This is no multiple of eight, so the hardware pads its frames. */
        ldr r0, =task_stack_top - 4
        msr psp, r0
        movs r0, #2
        msr control, r0
#endif
        isb
#ifdef STRAY_STACK
        bl strays
#endif
        bl task
        .ltorg
        .size _start, . - _start

#ifdef STRAY_STACK
/* Its return address seems to lie there. */
        .type strays, %function
strays: .cfi_sections .debug_frame
        .cfi_startproc
        ldr r0, =STRAY_STACK
        mov sp, r0
        .cfi_def_cfa_offset 8
        .cfi_offset lr, -4
1:      cmp r0, #0
        bne 1b
        pop {r0, pc}
        .cfi_endproc
        .ltorg
        .size strays, . - strays
#endif
