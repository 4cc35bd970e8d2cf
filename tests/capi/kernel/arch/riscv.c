#include "kernel.h"

#if defined(UNDER_SBI)
#include "guide/sbi.c"
#define ARM sbi_arm
#define MODE "s"
enum { INTERRUPTS_ENABLED = 1 << 1, TIMER_ENABLED = 1 << 5 };
#else
#include "guide/clint.c"
#define ARM clint_arm
#define MODE "m"
enum { INTERRUPTS_ENABLED = 1 << 3, TIMER_ENABLED = 1 << 7 };
#endif

enum { PC, RA, S0 = 8, SAVED_WORDS = 32 };

static unsigned timer_rate;

void serial_putc(char letter) { *(volatile char *)0x10000000 = letter; }
void interrupts_on(void) { __asm__ volatile("csrs " MODE "status, %0" ::"r"(INTERRUPTS_ENABLED)); }
void interrupts_off(void) { __asm__ volatile("csrc " MODE "status, %0" ::"r"(INTERRUPTS_ENABLED)); }

void power_off(void) {
    for (;;) *(volatile unsigned *)0x100000 = 0x5555;
}

void timer_start(unsigned rate) {
    timer_rate = rate;
    ARM(0, rate);
    __asm__ volatile("csrs " MODE "ie, %0" ::"r"(TIMER_ENABLED));
    interrupts_on();
}

word *trap(word *saved, long cause) {
    if (cause >= 0) panic("an exception");
    ARM(0, timer_rate);
    struct trap_frame frame = {saved[PC], (word)(saved + SAVED_WORDS), saved[S0], saved[RA], 0, saved};
    on_timer(&frame);
    return frame.saved;
}

word *new_context(word *stack_top, void (*entry)(void)) {
    word *saved = stack_top - SAVED_WORDS;
    saved[PC] = (word)entry;
    return saved;
}
