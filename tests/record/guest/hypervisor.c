/* A hypervisor for aarch64 and riscv64. Its guest has its own addresses, and lies 2 MiB further up. */
#define APART __attribute__((noinline, noipa))
typedef unsigned long word;

extern char image_start[];
static word top[2048] __attribute__((aligned(16384))), middle[512] __attribute__((aligned(4096)));

APART unsigned emulate(unsigned state) {
    for (int turn = 0; turn < 20000; turn++) state = state * 1664525 + (state >> 7) + 1;
    return state;
}

APART void handle_call(void) { top[2047] = emulate(top[2047]) << 8; }

/* The guest calls with no register alive. */
#if defined(__aarch64__)
__asm__(".balign 2048; hypervisor_vectors: .skip 0x400; bl handle_call; eret");

APART void kernel_main(void) {
    word start = (word)image_start;
    top[0] = 0x7c1, top[1] = (word)middle | 3, middle[start >> 21 & 511] = (start + 0x200000) | 0x7fd;
    __asm__ volatile("adr x9, hypervisor_vectors; msr vbar_el2, x9; msr vttbr_el2, %0; msr vtcr_el2, %1;"
                     "msr hcr_el2, %2; msr spsr_el2, %3; msr elr_el2, %4; isb; eret" ::"r"(top),
                     "r"(0x80000060UL), "r"(0x80000001UL), "r"(0x3c5UL), "r"(start) : "x9", "memory");
}
#else
__asm__(".balign 4; hypervisor_vectors: csrrw sp, sscratch, sp; call handle_call; csrrw sp, sscratch, sp;"
        "csrr t0, sepc; addi t0, t0, 4; csrw sepc, t0; sret");

APART void kernel_main(void) {
    word start = (word)image_start;
    top[0] = 0xdf, top[2] = (word)middle >> 2 | 1, middle[0] = (start + 0x200000) >> 2 | 0xdf;
    /* 0x680 is `hgatp`. Machine mode returns straight into the guest. */
    __asm__ volatile("lla t0, hypervisor_vectors; csrw stvec, t0; csrw sscratch, sp; csrw medeleg, %0;"
                     "csrw pmpaddr0, %1; csrwi pmpcfg0, 0x1f; csrw 0x680, %2; csrw mstatus, %3; csrw mepc, %4;"
                     "li a0, 0; mret" ::"r"(1 << 10), "r"(-1UL), "r"(8UL << 60 | (word)top >> 12),
                     "r"(1UL << 39 | 1 << 11), "r"(start) : "t0", "a0", "memory");
}
#endif
