/* The porting guide's lines, as they stand. */

#include "kernel.h"

#include "guide/profiler.c"

static volatile unsigned ticks, scheduler_ticks;

static void scheduler_tick(void) { scheduler_ticks++; }

void on_timer(struct trap_frame *frame) {
#include "guide/tick.c"
#include "guide/divider.c"
    ticks++;
}

void kernel_main(void) {
#include "guide/start.c"
    timer_start(1000);
    while (ticks < 5100) workload();
    interrupts_off();
    CHECK(scheduler_ticks == ticks / 10);
    finish();
}
