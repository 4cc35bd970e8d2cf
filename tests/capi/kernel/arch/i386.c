#include "kernel.h"

#include "pc.h"

/* Within ring 0 the CPU pushes no stack pointer. */
enum { EBP = 2, EIP = 8, CS, EFLAGS, SAVED_WORDS };

static void load_idt(void) {
    static word idt[TIMER + 1][2];
    word entry = (word)trap_entry;
    idt[NMI][0] = idt[TIMER][0] = (entry & 0xffff) | CODE_SEGMENT << 16;
    idt[NMI][1] = idt[TIMER][1] = (entry & 0xffff0000) | 0x8e00;
    struct __attribute__((packed)) { short limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" ::"m"(pointer));
}

word *trap(word *saved) {
    rearm_timer();
    int masked = !(saved[EFLAGS] & INTERRUPTS_ENABLED);
    struct trap_frame frame = {saved[EIP], (word)(saved + SAVED_WORDS), saved[EBP], 0, masked, saved};
    on_timer(&frame);
    return frame.saved;
}

word *new_context(word *stack_top, void (*entry)(void)) {
    word *saved = stack_top - 1 - SAVED_WORDS;
    saved[EIP] = (word)entry;
    saved[CS] = CODE_SEGMENT;
    saved[EFLAGS] = INTERRUPTS_ENABLED;
    return saved;
}
