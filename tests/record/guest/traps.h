/* What the kernel of traps.c shares with its program. */
typedef unsigned long word;

#define APART __attribute__((noinline, noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() ({ __asm__ volatile(""); })

enum service {
    WORK,
    /* Takes a fault, calls the firmware, and is interrupted twice over. */
    NEST,
    /* Has an interrupt arrive just after the call. */
    PEND,
    YIELD,
};

APART unsigned stir(unsigned state) {
    for (volatile int turn = 0; turn < STIRS; turn++) state ^= state << 13, state ^= state >> 17;
    return state;
}

/* The kernel steps over the instruction. */
APART void stumble(void) {
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("at_fault: mov %0, %%es" ::"a"(0xfff8));
#elif defined(__aarch64__)
    __asm__ volatile("at_fault: udf 0");
#else
    __asm__ volatile("at_fault: .word 0xc0001073");
#endif
}
