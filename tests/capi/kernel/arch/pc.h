/* The devices of a PC, with 32 bits or 64. */

enum { NMI = 2, TIMER = 32, CODE_SEGMENT = 8, INTERRUPTS_ENABLED = 1 << 9 };

static void outb(unsigned short port, unsigned char byte) {
    __asm__ volatile("outb %0, %1" ::"a"(byte), "Nd"(port));
}

#if defined(USE_APIC)
#include "guide/apic.c"
#else
#include "guide/pit.c"
#endif
#if defined(UNMASKABLE)
#include "guide/nmi.c"
#endif

void trap_entry(void);
static unsigned timer_rate;

void serial_putc(char letter) { outb(0x3f8, letter); }
void interrupts_on(void) { __asm__ volatile("sti"); }
void interrupts_off(void) { __asm__ volatile("cli"); }

void power_off(void) {
    for (;;) outb(0xf4, 0x10);
}

static void load_idt(void);

/* Puts IRQ 0 at TIMER, with automatic end of interrupt, and masks the others. */
static void set_up_pic(int uses_irq_0) {
    outb(0x20, 0x11);
    outb(0x21, TIMER);
    outb(0x21, 4);
    outb(0x21, 3);
    outb(0x21, uses_irq_0 ? 0xfe : 0xff);
}

void timer_start(unsigned rate) {
    timer_rate = rate;
    load_idt();
#if defined(USE_APIC)
    set_up_pic(0);
    apic_arm(TIMER, rate);
#elif defined(UNMASKABLE)
    set_up_pic(0);
    pit_start(rate);
    pit_as_nmi();
#else
    set_up_pic(1);
    pit_start(rate);
#endif
    interrupts_on();
}

static void rearm_timer(void) {
#if defined(USE_APIC)
    apic_arm(TIMER, timer_rate);
#endif
}
