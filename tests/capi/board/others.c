/* The rest of firmware.c on Armv7-A, RISC-V and LoongArch. Each boots with the entry code of
 * kernel_stub/boards, which calls on_timer. */

#define AT(type, address) (*(volatile type *)(address))
#define RATE 997

#if defined(__arm__)
__asm__(".include \"arm.s\"");

static void semihost(word operation, const void *argument) {
    register word r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
#ifdef __thumb__
    __asm__ volatile("svc 0xab" : "+r"(r0) : "r"(r1) : "memory");
#else
    __asm__ volatile("svc 0x123456" : "+r"(r0) : "r"(r1) : "memory");
#endif
}

static void serial_putc(char letter) { semihost(3, &letter); }
static void power_off(void) { semihost(0x18, (void *)0x20026); }

static void arm_timer(void) {
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 0; mcr p15, 0, %1, c14, c3, 1" ::"r"(62500000 / RATE), "r"(1));
}

static void interrupts_on(void) {
    AT(word, 0x8000000) = AT(word, 0x8010000) = 1;
    AT(word, 0x8000100) = 1 << 27;
    AT(word, 0x8010004) = 0xff;
    __asm__ volatile("cpsie i");
}
#elif defined(__riscv)
__asm__(".include \"riscv32.s\"");

static void serial_putc(char letter) { AT(char, 0x10000000) = letter; }
static void power_off(void) { AT(word, 0x100000) = 0x5555; }
static void arm_timer(void) { AT(tickprof_u64, 0x2004000) = AT(tickprof_u64, 0x200bff8) + 10000000 / RATE; }
static void interrupts_on(void) { __asm__ volatile("csrs mie, %0; csrsi mstatus, 8" ::"r"(1 << 7)); }
#else
__asm__(".include \"loongarch.s\"");

#define SET(csr, value) ({ word old = value; __asm__ volatile("csrwr %0, " #csr : "+r"(old)); })
static void serial_putc(char letter) { AT(char, 0x1fe001e0) = letter; }
static void power_off(void) { for (;;) AT(char, 0x100e001c) = 0x34; }
static void arm_timer(void) { SET(0x44, 1), SET(0x41, (100000000 / RATE & ~3) | 1); }
static void interrupts_on(void) { SET(4, 1 << 11), SET(0, 0xc); }
#endif

#include "guide/profiler.c"

void on_timer(word pc, word sp, word fp, word link) {
    tickprof_core_record_trap(pc, sp, fp, link, 0, 0);
    arm_timer();
}

__attribute__((noinline)) void run(void) {
    workload();
    __asm__ volatile("");
}

void kernel_main(void) {
#include "guide/stack_words.c"
    tickprof_core_stop_after(SAMPLES);
    arm_timer();
    interrupts_on();
    while (!tickprof_core_just_finished()) run();
    tickprof_core_dump(profile_write, 0);
    power_off();
}
