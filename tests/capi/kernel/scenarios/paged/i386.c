/* Two levels of tables, and the timer as an NMI. */

enum { PRESENT_WRITABLE = 3, USER = 4, LARGE = 0x80 };
#define A_DEVICE 0xfee00000

static PAGE_ALIGNED word directory[1024], table[1024];

static void map(word address, word physical, int user) {
    directory[address >> 22] = (word)table | PRESENT_WRITABLE | USER;
    table[address >> 12 & 1023] = physical | PRESENT_WRITABLE | (user ? USER : 0);
}

static void mask(int masked) { masked ? interrupts_off() : interrupts_on(); }
static volatile int has_left;
static void leave(void) { has_left = 1; }

void on_timer(struct trap_frame *frame) {
    if (frame->sp < STACK) {
        frame->saved = new_context((word *)STACK_TOP, work);
    } else if (!has_left) {
        add_user(&(struct tickprof_sample){.pc = frame->pc, .flags = frame->masked ? TICKPROF_MASKED : 0},
                 &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp});
    }
}

static void enter(void) {
    directory[0] = PRESENT_WRITABLE | LARGE;
    directory[0xfec00000 >> 22] = 0xfec00000 | PRESENT_WRITABLE | LARGE;
    __asm__ volatile("mov %0, %%cr4; mov %1, %%cr3; mov %2, %%cr0" ::"r"(0x10), "r"(directory), "r"(0x80000015) : "memory");
    timer_start(1000);
    for (;;) {}
}
