/* How each board traps. */

#if __ARM_ARCH_PROFILE == 'M'
#define SYSTEM_CALL() __asm__ volatile("svc 0" ::: "memory")
/* Makes SysTick pending. */
#define RAISE_INTERRUPT() do { *(volatile unsigned *)0xe000ed04 = 1 << 26; __asm__ volatile("dsb; isb"); } while (0)
#elif defined(__arm__)
#define SYSTEM_CALL() __asm__ volatile("svc 0" ::: "memory")
/* Sends this CPU an interrupt through the GIC, and lets it in. */
#define RAISE_INTERRUPT() do { *(volatile unsigned *)0x08000f00 = 2 << 24; __asm__ volatile("cpsie i; isb; cpsid i"); } while (0)
#else
#define SYSTEM_CALL() __asm__ volatile("syscall 0" ::: "memory")
/* Starts the timer, waits until it is due, and lets its interrupt in until that has been served.
   QEMU's main thread shows it as due some time before it delivers it. */
#define RAISE_INTERRUPT()                                                                          \
    __asm__ volatile("li.w $t0, 5; csrwr $t0, 0x41; 1: csrrd $t0, 5; andi $t0, $t0, 0x800; beqz $t0, 1b;" \
                     "li.w $t0, 4; li.w $t1, 4; csrxchg $t0, $t1, 0;"                             \
                     "2: csrrd $t0, 5; andi $t0, $t0, 0x800; bnez $t0, 2b; csrxchg $zero, $t1, 0" ::: "$t0", "$t1", "memory")
#endif
