/* Half of all time is spent below a frame that is larger than a page. With PAGE_TABLES that makes no
   difference; without, the default bound ends those walks. */

#include "kernel.h"

#include "guide/profiler.c"

static __attribute__((aligned(4096))) word large_stack[4 * STACK_WORDS];
static word whole, cut;

APART void below_buffer(word rounds) {
    volatile char buffer[5000];
    buffer[0] = 0;
    spin(rounds);
    buffer[1] = buffer[0];
}

static void count(void *context, const struct tickprof_recorded *recorded) {
    tickprof_u32 flags = recorded->sample.flags;
    whole += flags == 0;
    cut += flags == (TICKPROF_TRUNCATED | TICKPROF_OUT_OF_BOUNDS);
}

APART void on_large_stack(void) {
    while (!tickprof_core_just_finished()) {
        word rounds = 2000 + random_below(4000);
        spin(rounds);
        below_buffer(rounds);
    }
    word callers[8];
    CHECK(tickprof_core_read(callers, 8, count, 0) == 0);
#if defined(PAGE_TABLES)
    CHECK(whole == 2000);
#else
    CHECK(whole + cut == 2000 && cut > 900 && cut < 1100);
#endif
    CHECK(tickprof_core_dump(profile_write, 0) == 0);
    finish();
}

void on_timer(struct trap_frame *frame) {
    if (frame->sp - (word)boot_stack <= 4096) {
        frame->saved = new_context(large_stack + 4 * STACK_WORDS, on_large_stack);
        return;
    }
    tickprof_core_record(&(struct tickprof_sample){.pc = frame->pc},
                         &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
}

void kernel_main(void) {
    struct tickprof_config config = {.stop_after = 2000};
#if defined(PAGE_TABLES)
    config.ram_start = RAM_START, config.ram_end = RAM_END;
#endif
    CHECK(tickprof_core_init(profile_memory, sizeof profile_memory, &config) == 0);
    timer_start(1000);
    for (;;) {}
}
