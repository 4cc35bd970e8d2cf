#include "kernel.h"

#include "guide/generic_timer.c"
#if defined(UNMASKABLE)
#include "guide/fiq.c"
#endif

enum { TIMER = 27, EL1H = 5, IRQ_MASKED = 1 << 7 };
enum { FP = 29, LINK, ELR, SPSR, SAVED_WORDS = 34 };

static volatile unsigned *const distributor = (void *)0x8000000;
static volatile unsigned *const cpu_interface = (void *)0x8010000;
static unsigned timer_rate;

void serial_putc(char letter) { *(volatile char *)0x9000000 = letter; }
void interrupts_on(void) { __asm__ volatile("msr daifclr, 2"); }
void interrupts_off(void) { __asm__ volatile("msr daifset, 2"); }
void fault(void) { panic("an exception"); }

void power_off(void) {
    register word system_off __asm__("x0") = 0x84000008;
    for (;;) __asm__ volatile("hvc 0" ::"r"(system_off));
}

void timer_start(unsigned rate) {
    timer_rate = rate;
    distributor[0x100 / 4] = 1 << TIMER;
    distributor[0] = cpu_interface[0] = 1;
    cpu_interface[1] = 0xff; /* any priority */
#if defined(UNMASKABLE)
    timer_as_fiq(distributor, cpu_interface);
    CHECK(distributor[0x80 / 4 + 1] == ~0u); /* the devices' interrupts are still IRQs */
#endif
    generic_timer_arm(rate);
    interrupts_on();
}

word *trap(word *saved) {
    unsigned acknowledged = cpu_interface[3];
    generic_timer_arm(timer_rate);
    cpu_interface[4] = acknowledged;
    word sp = (word)(saved + SAVED_WORDS);
    struct trap_frame frame = {saved[ELR], sp, saved[FP], saved[LINK], saved[SPSR] & IRQ_MASKED, saved};
    on_timer(&frame);
    return frame.saved;
}

word *new_context(word *stack_top, void (*entry)(void)) {
    word *saved = stack_top - SAVED_WORDS;
    saved[ELR] = (word)entry;
    saved[SPSR] = EL1H;
    return saved;
}
