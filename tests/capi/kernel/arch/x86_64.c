#include "kernel.h"

#include "pc.h"

enum { RBP, RIP = 15, CS, RFLAGS, RSP, SS, SAVED_WORDS };

static void load_idt(void) {
    static word idt[TIMER + 1][2];
    word entry = (word)trap_entry;
    idt[NMI][0] = idt[TIMER][0] = (entry & 0xffff) | CODE_SEGMENT << 16 | 0x8eul << 40 | entry >> 16 << 48;
    struct __attribute__((packed)) { short limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" ::"m"(pointer));
}

word *trap(word *saved) {
    rearm_timer();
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
