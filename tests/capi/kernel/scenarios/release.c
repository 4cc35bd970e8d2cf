/* A port as it was written against the header of the release that later ones keep working. */

#include "kernel.h"

static char memory[1 << 20];

static int to_serial(void *context, const char *text, tickprof_size length) {
    while (length--) serial_putc(*text++);
    return 0;
}

void on_timer(struct trap_frame *frame) {
    tickprof_core_record(&(struct tickprof_sample){.pc = frame->pc, .thread = 1},
                         &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
}

void kernel_main(void) {
    struct tickprof_config config = {.rate = 1000, .depth = 32, .stop_after = 5000};
    struct tickprof_core_status status;
    CHECK(tickprof_core_init(memory, sizeof memory, &config) == 0);
    timer_start(1000);
    while (!tickprof_core_just_finished()) workload();
    interrupts_off();
    CHECK(tickprof_core_get_status(&status) == 0 && status.samples == 5000);
    CHECK(status.state == TICKPROF_STOPPED_AT_LIMIT && tickprof_core_dump(to_serial, 0) == 0);
    finish();
}
