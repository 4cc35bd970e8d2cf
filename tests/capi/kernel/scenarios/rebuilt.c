/* Two functions of the same code, which change places with SWAPPED. The port passes no privilege. */

#include "kernel.h"

#include "guide/profiler.c"

#ifdef PATCHED
#define BODY while (rounds--) __asm__ volatile("jmp 1f\n.ifndef patched\npatched:\n.endif\nnop\n1:");
extern volatile char patched;
#else
#define BODY while (rounds--) __asm__ volatile(""); /* a leaf, whose caller is only in the link */
#endif
#define TWIN(name) APART __attribute__((aligned(128))) void name(word rounds) { BODY }
#ifdef SWAPPED
TWIN(seldom) TWIN(often)
#else
TWIN(often) TWIN(seldom)
#endif

APART __attribute__((aligned(128))) static void take_turns(void) {
    word size = 100 + random_below(200);
    often(9 * size);
    seldom(size);
    __asm__ volatile("");
}

static volatile int has_finished;

void on_timer(struct trap_frame *frame) {
    tickprof_core_record(&(struct tickprof_sample){.pc = frame->pc},
                         &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
    has_finished |= tickprof_core_just_finished();
}

void kernel_main(void) {
    struct tickprof_config config = {.rate = 1000, .stop_after = 300};
#ifndef NO_TABLES
    config.ram_start = RAM_START, config.ram_end = RAM_END;
#endif
#ifdef COUNTED
    config.flags = TICKPROF_COUNTED;
#endif
    CHECK(tickprof_core_init(profile_memory, sizeof profile_memory, &config) == 0);
#ifdef PATCHED
    patched ^= 1;
#endif
    timer_start(1000);
    while (!has_finished) take_turns();
    interrupts_off();
    CHECK(tickprof_core_dump(profile_write, 0) == 0);
    finish();
}
