/* Half of all time is spent with interrupts off. Drains, into less memory than the run needs. */

#include "kernel.h"

#include "guide/profiler.c"

static volatile unsigned ticks;

void on_timer(struct trap_frame *frame) {
    struct tickprof_sample sample = {.pc = frame->pc, .flags = frame->masked ? TICKPROF_MASKED : 0};
    tickprof_core_record(&sample, &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
    ticks++;
}

APART void with_interrupts_off(word rounds) {
    interrupts_off();
    spin(rounds);
    interrupts_on();
    __asm__ volatile("");
}

APART void with_interrupts_on(word rounds) {
    spin(rounds);
    __asm__ volatile("");
}

void kernel_main(void) {
    CHECK(tickprof_core_init(profile_memory, 64 << 10, 0) == 0);
    timer_start(1000);
    while (ticks < 5000) {
        word rounds = 2000 + random_below(4000);
        with_interrupts_off(rounds);
        with_interrupts_on(rounds);
#include "guide/drain.c"
    }
    struct tickprof_core_status status;
    CHECK(tickprof_core_stop() == 0 && tickprof_core_get_status(&status) == 0);
    CHECK(status.lost == 0 && status.drained > 4000);
    CHECK(tickprof_core_finish(profile_write, 0) == 0);
    finish();
}
