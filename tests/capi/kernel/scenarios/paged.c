/* Works on a stack whose pages lie apart in RAM, half of the time with interrupts off, as if in a
   system call of the program "shell". */

#include "kernel.h"

#include "guide/profiler.c"

#define PAGE_ALIGNED __attribute__((aligned(4096)))

/* Virtual addresses, all under one last table. */
enum { STACK = 0x40000000, STACK_TOP = STACK + 3 * 4096, USER_STACK = STACK + 0x10000, DEVICE = STACK + 0x20000 };
enum { USER_PC = 0x40, USER_CALLER = 0x1000 };

static PAGE_ALIGNED word pages[4][STACK_WORDS];
static struct trap_frame entry = {.pc = USER_PC, .sp = USER_STACK, .fp = USER_STACK + 0x800};
static struct process { const char *name; struct trap_frame *entry; word page_table; } shell = {"shell", &entry};

static void work(void);

static void add_user(struct tickprof_sample *sample, struct tickprof_stack *stack) {
    struct process *process = &shell;
#include "guide/user_stack.c"
}

/* Each gives `map`, `mask`, `enter`, which starts `work` on the stack, and `leave`. */
#if defined(__riscv)
#include "paged/riscv.c"
#else
#include "paged/i386.c"
#endif

APART void with_interrupts_off(word rounds) {
    volatile char buffer[5000];
    buffer[0] = 0;
    mask(1);
    spin(rounds);
    mask(0);
    buffer[1] = buffer[0];
}

APART void with_interrupts_on(word rounds) {
    spin(rounds);
    __asm__ volatile("");
}

static void keep(void *context, const struct tickprof_recorded *recorded) {
    *(struct tickprof_recorded *)context = *recorded;
}

/* How many callers a sample of user mode gets from a frame pointer at `address`. */
static word user_callers_at(word address) {
    word callers[4];
    struct tickprof_recorded last;
    CHECK(tickprof_core_clear() == 0);
    tickprof_core_record(&(struct tickprof_sample){.pc = USER_PC, .flags = TICKPROF_USER},
                         &(struct tickprof_stack){.sp = 16, .fp = address});
    CHECK(tickprof_core_read(callers, 4, keep, &last) == 0);
    return last.caller_count;
}

static int kept_a_caller(void) {
    word callers[4];
    struct tickprof_recorded last;
    CHECK(tickprof_core_read(callers, 4, keep, &last) == 0 && tickprof_core_clear() == 0);
    return last.caller_count != 0;
}

/* Whether a record in a kernel's page is read, for a sample with this pc and these flags. */
static int reads_the_kernel(word pc, unsigned flags, int gives_top) {
    word sp = (word)pages[3];
    tickprof_core_record(&(struct tickprof_sample){.pc = pc, .flags = flags},
                         &(struct tickprof_stack){.sp = sp, .fp = sp + 0x800, .top = gives_top ? sp + 4096 : 0});
    return kept_a_caller();
}

APART static void check_whose_registers_they_are(void) {
    word kernel = (word)work, user = USER_STACK, unmapped = USER_STACK + 0x1000, sp = (word)pages[3];
    CHECK(tickprof_core_clear() == 0);
    for (int top = 0; top < 2; top++) {
        CHECK(reads_the_kernel(kernel, 0, top) && reads_the_kernel(unmapped, TICKPROF_KERNEL, top));
        CHECK(!reads_the_kernel(user, 0, top) && !reads_the_kernel(unmapped, 0, top));
        CHECK(!reads_the_kernel(kernel, TICKPROF_USER, top));
    }
    for (int is_user = 0; is_user < 2; is_user++) {
        tickprof_core_record_trap(kernel, sp, sp + 0x800, 0, is_user, &(struct tickprof_sample){.program = 1});
        CHECK(kept_a_caller() == !is_user);
    }
    /* A user's own stack is still read. */
    tickprof_core_record(&(struct tickprof_sample){.pc = user}, &(struct tickprof_stack){.sp = user, .fp = entry.fp});
    CHECK(kept_a_caller());
}

APART static void work(void) {
    while (!tickprof_core_just_finished()) {
        word rounds = 2000 + random_below(4000);
        with_interrupts_off(rounds);
        with_interrupts_on(rounds);
    }
    CHECK(tickprof_core_dump(profile_write, 0) == 0);
    leave();
    CHECK(tickprof_core_start() == 0);
    CHECK(user_callers_at(entry.fp) == 1);
    CHECK(user_callers_at((word)&pages[3][0] + 0x800) == 0); /* the same record, in a kernel's page */
    CHECK(user_callers_at(USER_STACK + 0x1800) == 0 && user_callers_at(DEVICE + 0x10) == 0);
    CHECK(user_callers_at(-16) == 0);
    check_whose_registers_they_are();
    finish();
}

void kernel_main(void) {
    /* One record, however the architecture counts. */
    word *record = &pages[3][0x800 / sizeof(word)];
    record[-1] = record[1] = USER_CALLER;
    for (int page = 0; page < 3; page++) map(STACK + page * 4096, (word)pages[2 - page], 0);
    map(USER_STACK, (word)pages[3], 1);
    map(DEVICE, A_DEVICE, 1);
#include "guide/start.c"
    enter();
}
