/* Sv39 or Sv32 in supervisor mode, sampled by the library's own machine-mode entry. */

enum { VALID = 1, ALL_RIGHTS = 0xcf, USER = 0x10, SUPERVISOR_INTERRUPTS = 2, SOFTWARE = 2, CPUS = 1 };
#define A_DEVICE 0x2000000
#define TOP_SHIFT (sizeof(word) == 8 ? 30 : 22)

static PAGE_ALIGNED word root[STACK_WORDS], middle[STACK_WORDS], table[STACK_WORDS];

static void map(word address, word physical, int user) {
    root[address >> TOP_SHIFT] = (word)(sizeof(word) == 8 ? middle : table) >> 2 | VALID;
    middle[0] = (word)table >> 2 | VALID;
    table[(address >> 12) % STACK_WORDS] = physical >> 2 | ALL_RIGHTS | (user ? USER : 0);
}

static void mask(int masked) {
    if (masked) __asm__ volatile("csrc sstatus, %0" ::"r"(SUPERVISOR_INTERRUPTS));
    else __asm__ volatile("csrs sstatus, %0" ::"r"(SUPERVISOR_INTERRUPTS));
}

void on_timer(struct trap_frame *frame) {}

static volatile __attribute__((used)) unsigned own_ticks;

/* Not in C, where the compiler would save floating-point registers. */
void on_own_tick(void), on_own_machine_trap(void);
__asm__(".pushsection .text; .balign 4\n"
        "on_own_tick: csrci sip, 2; csrw sscratch, a0; lla a0, own_ticks\n"
        "li tp, 1; amoadd.w zero, tp, (a0); csrr a0, sscratch; sret\n"
        ".balign 4\n"
        "on_own_machine_trap: csrr a0, mepc; addi a0, a0, 4; csrw mepc, a0; csrr a0, mscratch; mret\n"
        ".popsection");

/* The profiler's entry passes a call on to the kernel's own, with the kernel's mscratch. */
static void leave(void) {
    CHECK(own_ticks >= 50 && own_ticks <= 53); /* five seconds of samples, and their dump */
    register word answer __asm__("a0");
    __asm__ volatile("ecall" : "=r"(answer));
    CHECK(answer == 0x1234);
}

static void enter(void) {
    root[RAM_START >> TOP_SHIFT] = RAM_START >> 2 | ALL_RIGHTS;
    root[0] = ALL_RIGHTS;                                                  /* the power switch */
    if (sizeof(word) == 4) root[0x10000000 >> 22] = 0x10000000 >> 2 | ALL_RIGHTS; /* the serial port */
    word mode = sizeof(word) == 8 ? 8 : 1, satp = mode << (sizeof(word) == 8 ? 60 : 31) | (word)root >> 12;
    __asm__ volatile("csrw pmpaddr0, %0; csrwi pmpcfg0, 0xf; csrw satp, %1; sfence.vma" ::"r"(-1l), "r"(satp) : "memory");
    __asm__ volatile("csrw mideleg, %0; csrw sie, %0; csrw stvec, %1" ::"r"(SOFTWARE), "r"(on_own_tick));
    __asm__ volatile("csrw mtvec, %0; csrw mscratch, %1" ::"r"(on_own_machine_trap), "r"(0x1234));
    /* With interrupts on in machine mode, as some kernels leave them. */
    __asm__ volatile("csrw mstatus, %0; csrw mepc, %1" ::"r"(1 << 11 | 1 << 3), "r"(work));
    word hart = 0;
#include "guide/machine_timer.c"
    spin(100000);
    __asm__ volatile("mv sp, %0; li s0, 0; li ra, 0; mret" ::"r"(STACK_TOP));
}
