/* A waiting interrupt arrives at `pile`. One that ends a sleep arrives at `woken`. */

#if defined(__x86_64__)
#define UNMASK sti; nop
#define SLEEP sti; hlt
#elif defined(__aarch64__)
#define UNMASK msr daifclr, 2
#define SLEEP wfi
#else
#define UNMASK csrw sstatus, a5
#define SLEEP wfi
#endif

        .text
        .globl root
        .type root, %function
root:   UNMASK
pile:   SLEEP
woken:  ret
        .size root, . - root

        .section .note.GNU-stack, "", %progbits
