#include "kernel.h"

enum { NMI = 2, TIMER = 32, CODE_SEGMENT = 8, INTERRUPTS_ENABLED = 1 << 9 };
enum { RBP, RIP = 15, CS, RFLAGS, RSP, SS, SAVED_WORDS };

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

static void load_idt(void) {
    static word idt[TIMER + 1][2];
    word entry = (word)trap_entry;
    idt[NMI][0] = idt[TIMER][0] = (entry & 0xffff) | CODE_SEGMENT << 16 | 0x8eul << 40 | entry >> 16 << 48;
    struct __attribute__((packed)) { short limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" ::"m"(pointer));
}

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

word *trap(word *saved) {
#if defined(USE_APIC)
    apic_arm(TIMER, timer_rate);
#endif
    int masked = !(saved[RFLAGS] & INTERRUPTS_ENABLED);
    struct trap_frame frame = {saved[RIP], saved[RSP], saved[RBP], 0, masked, saved};
    on_timer(&frame);
    return frame.saved;
}

word *new_context(word *stack_top, void (*entry)(void)) {
    word *saved = stack_top - 2 - SAVED_WORDS;
    saved[RIP] = (word)entry;
    saved[CS] = CODE_SEGMENT;
    saved[RFLAGS] = INTERRUPTS_ENABLED;
    saved[RSP] = (word)(stack_top - 1);
    return saved;
}
