/* A user program. All that are built from this have the same first page of code, in which they spend
   their time; only NAME, on the next page, tells them apart. */
#define APART __attribute__((noinline, noipa))

APART unsigned shared_loop(unsigned state) {
    for (int turn = 0; turn < 20000; turn++) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state;
}

APART __attribute__((section(".far"), aligned(4096))) unsigned NAME(unsigned state) {
    for (volatile int left = TURNS; left > 0; left--) state = shared_loop(state);
    return state;
}

__asm__(".pushsection .boot, \"ax\"; .globl _start; _start: "
#if defined(__x86_64__)
        "call program_main; syscall"
#elif defined(__i386__)
        "call program_main; sysenter"
#elif defined(__aarch64__)
        "bl program_main; svc 0"
#else
        "call program_main; ecall"
#endif
        "; .popsection");

APART unsigned program_main(void) { return NAME(1) + 1; }
