/* Uses every hosted function of the C library. `program one-call` uses the three basic ones alone. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tickprof.h"

#define CHECK(condition)                                                                           \
    if (!(condition)) {                                                                            \
        fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, tickprof_last_error());         \
        exit(1);                                                                                   \
    }

#define SPINNER(name)                                                                              \
    __attribute__((noinline)) static void name(void) {                                             \
        for (int step = 0; step < 1000000; step++) sink = sink * 31 + __LINE__;                    \
    }

static volatile unsigned sink;
static volatile int interpreting;

SPINNER(wanted)
SPINNER(unwanted)
SPINNER(interpreter)

static void take(tickprof_size samples, void (*work)(void)) {
    CHECK(tickprof_stop_after(samples) == 0 && tickprof_start() == 0);
    while (tickprof_is_running()) work();
}

static int walk(const struct tickprof_stopped *stopped, struct tickprof_frames *frames) {
    tickprof_word word;
    int reads_rightly = tickprof_read_stack(stopped, stopped->sp, &word) == 0 &&
                        tickprof_read_stack(stopped, 8, &word) != 0;
#ifdef __x86_64__
    reads_rightly = reads_rightly && stopped->link == 0;
#endif
    return interpreting && reads_rightly && tickprof_core_push(frames, 0x2001);
}

static void *volatile local_of_evaluate;

static void list_calls(const struct tickprof_stopped *stopped, struct tickprof_interpreted *calls) {
    (void)stopped;
    if (local_of_evaluate) tickprof_push_interpreted(calls, 0x3001, (tickprof_word)local_of_evaluate);
}

__attribute__((noinline)) static void evaluate(void) {
    volatile int local = 0;
    local_of_evaluate = (void *)&local;
    interpreter();
    local_of_evaluate = NULL;
}

static void among_native_frames(void) {
    struct tickprof_options options = {.output = "mixed.tickprof", .interpreter = list_calls};
    struct tickprof_code code = {.name = "script_caller", .start = 0x3000, .size = 16};
    options.flags = TICKPROF_SOURCE_SIGNALS | TICKPROF_SOURCE_EVENTS;
    CHECK(tickprof_init_with(&options) == TICKPROF_INVALID);
    options.flags = TICKPROF_SOURCE_TIMERS;
    CHECK(tickprof_init_with(&options) == 0 && tickprof_register_code(&code) == 0);
    take(50, evaluate);
    CHECK(tickprof_finish() == 0);
}

static void count(void *total, const struct tickprof_recorded *recorded) {
    if (!(recorded->sample.flags & TICKPROF_ALLOCATION)) *(tickprof_u64 *)total += recorded->count;
}

static int write_to(void *file, const char *text, tickprof_size length) {
    return fwrite(text, 1, length, file) != length;
}

__attribute__((noinline)) static void allocate(void) {
    for (int block = 0; block < 50; block++) tickprof_allocated(1 << 20);
    sink++;
}

static void everything(void) {
    struct tickprof_options options = {.output = "out.tickprof",
                                       .flags = TICKPROF_START_PAUSED | TICKPROF_CPU_CLOCK,
                                       .in_memory_kib = 2048,
                                       .allocation_interval = 4096,
                                       .walk = walk};
    struct tickprof_code code = {.name = "script_function", .start = 0x1000, .size = 16};
    struct tickprof_core_status status;
    tickprof_word self = tickprof_current_thread();
    tickprof_u64 total = 0;
    FILE *file;

    CHECK(tickprof_stop() == TICKPROF_NOT_INITIALIZED);
    CHECK(tickprof_init_with(&(struct tickprof_options){.reserved = {0, 1}}) == TICKPROF_INVALID);
    CHECK(tickprof_init_with(&options) == 0 && !tickprof_is_running() && tickprof_resume() == 0);
    CHECK(tickprof_set_rate(20000) == TICKPROF_INVALID && strstr(tickprof_last_error(), "10000"));
    CHECK(tickprof_set_rate(2000) == 0 && tickprof_set_capacity_kib(1024) == 0);
    take(20, unwanted);
    CHECK(tickprof_clear() == 0 && tickprof_start() == 0);

    CHECK(tickprof_pause() == 0 && tickprof_mark("unwanted") == 0 && tickprof_resume() == 0);
    CHECK(tickprof_pause_thread(self) == 0 && tickprof_resume_thread(self) == 0);
    CHECK(tickprof_hide_thread(self, 0) == 0 && tickprof_choose_thread(self, 1) == 0);
    CHECK(tickprof_mark("wanted") == 0 && tickprof_event(7, "ab", 2) == 0);
    CHECK(tickprof_mark(NULL) == TICKPROF_INVALID);
    tickprof_frame();
    allocate();
    CHECK(tickprof_stop() == 0 && tickprof_snapshot() == 0);

    tickprof_set_label(tickprof_name("request"));
    tickprof_set_phase(tickprof_core_phase(tickprof_name("everywhere"), 0));
    take(100, wanted);
    CHECK(tickprof_set_label(0) == tickprof_name("request"));
    tickprof_set_thread_phase(tickprof_core_phase(tickprof_name("interpreting"), 0));
    CHECK(tickprof_register_code(&code) == 0 && tickprof_move_code(0x1000, 0x2000) == 0);
    interpreting = 1;
    take(100, interpreter);
    CHECK(tickprof_retire_code(0x2000) == 0);

    CHECK(tickprof_get_status(&status) == 0 && status.state == TICKPROF_STOPPED_AT_LIMIT);
    CHECK(status.rate == 2000 && status.capacity_kib == 1024 && status.samples > 100);
    CHECK(tickprof_read(count, &total) == 0 && total == status.samples);
    CHECK((file = fopen("copy.tickprof", "wb")) && tickprof_dump(write_to, file) == 0);
    CHECK(fclose(file) == 0 && tickprof_flush() == 0 && tickprof_finish() == 0);

    CHECK(tickprof_init_with(&(struct tickprof_options){.output = "streamed.tickprof"}) == 0);
    CHECK(tickprof_read(count, &total) == TICKPROF_NOT_IN_MEMORY && tickprof_finish() == 0);
    CHECK(remove("streamed.tickprof") == 0);
}

static void one_call(void) {
    CHECK(tickprof_init() == 0 && tickprof_stop() == 0);
    for (int round = 0; round < 100; round++) unwanted();
    CHECK(tickprof_start() == 0);
    for (int round = 0; round < 300; round++) wanted();
}

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "one-call") == 0) {
        one_call();
    } else {
        everything();
        among_native_frames();
    }
    return 0;
}
