#include "kernel.h"

#include "guide/clint.c"

enum { PC, RA, S0 = 8, SAVED_WORDS = 32 };

static unsigned timer_rate;

void serial_putc(char letter) { *(volatile char *)0x10000000 = letter; }
void interrupts_on(void) { __asm__ volatile("csrsi mstatus, 8"); }
void interrupts_off(void) { __asm__ volatile("csrci mstatus, 8"); }

void power_off(void) {
    for (;;) *(volatile unsigned *)0x100000 = 0x5555;
}

void timer_start(unsigned rate) {
    timer_rate = rate;
    clint_arm(0, rate);
    __asm__ volatile("csrs mie, %0" ::"r"(1 << 7));
    interrupts_on();
}

word *trap(word *saved, long cause) {
    if (cause >= 0) panic("an exception");
    clint_arm(0, timer_rate);
    struct trap_frame frame = {saved[PC], (word)(saved + SAVED_WORDS), saved[S0], saved[RA], 0, saved};
    on_timer(&frame);
    return frame.saved;
}

word *new_context(word *stack_top, void (*entry)(void)) {
    word *saved = stack_top - SAVED_WORDS;
    saved[PC] = (word)entry;
    return saved;
}
