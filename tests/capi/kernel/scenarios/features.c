/* Calls the rest of the library, with samples that it makes up. What the last dump holds is checked
   from outside. */

#include "kernel.h"

#include "guide/profiler.c"

/* These are promises: a field is added by taking it from `reserved`. */
#if __SIZEOF_POINTER__ == 8
_Static_assert(sizeof(struct tickprof_config) == 128 && sizeof(struct tickprof_sys) == 128, "");
_Static_assert(sizeof(struct tickprof_sample) == 80 && sizeof(struct tickprof_stack) == 80, "");
_Static_assert(sizeof(struct tickprof_module) == 80 && sizeof(struct tickprof_code) == 80, "");
_Static_assert(sizeof(struct tickprof_core_status) == 96, "");
#endif

#define SAMPLE(...) (&(struct tickprof_sample){__VA_ARGS__})
#define STACK(...) (&(struct tickprof_stack){__VA_ARGS__})
#define INIT(size, ...) tickprof_core_init(profile_memory, size, &(struct tickprof_config){__VA_ARGS__})

enum { MAIN = 0x5000, UPDATE = 0x6000, MOVED = 0x7000, CODE_SIZE = 0x100, WORKER = 9 };

void on_timer(struct trap_frame *frame) {}

static struct tickprof_core_status status(void) {
    struct tickprof_core_status status;
    CHECK(tickprof_core_get_status(&status) == 0);
    return status;
}

static int is_kept(word thread) {
    tickprof_u64 before = status().samples;
    tickprof_core_record(SAMPLE(.pc = 0x1234, .thread = thread), 0);
    return status().samples > before;
}

APART static void sets_up(void) {
    tickprof_core_record(SAMPLE(.pc = 1), 0);
    CHECK(tickprof_core_start() == TICKPROF_NOT_INITIALIZED && tickprof_core_name("early") == 0);
    CHECK(INIT(4096, 0) == TICKPROF_TOO_LITTLE_MEMORY);
    CHECK(INIT(1 << 20, .depth = 5000) == TICKPROF_INVALID);
    CHECK(INIT(1 << 20, .reserved = {1}) == TICKPROF_INVALID);
    CHECK(INIT(1 << 20, .ram_start = 1) == TICKPROF_INVALID);
    CHECK(tickprof_core_start_machine_timer(&(struct tickprof_machine_timer){profile_memory, 100}) == TICKPROF_INVALID);
    CHECK(tickprof_core_init(0, 1 << 20, 0) == TICKPROF_INVALID);
    CHECK(INIT(1 << 20, .flags = TICKPROF_START_PAUSED | TICKPROF_STOP_WHEN_FULL, .cpus = 2, .rate = 100,
               .clock_hz = 1000, .allocation_interval = 1024) == 0);
    CHECK(INIT(1 << 20, 0) == TICKPROF_ALREADY_INITIALIZED);
    CHECK(*tickprof_core_explain(TICKPROF_BUSY) == 'a');
}

static int refuse(void *context, const char *text, tickprof_size length) { return 1; }

APART static void controls(void) {
    CHECK(status().state == TICKPROF_PAUSED && !is_kept(0));
    CHECK(tickprof_core_resume() == 0 && tickprof_core_resume() == TICKPROF_NOT_PAUSED && is_kept(0));
    CHECK(tickprof_core_stop() == 0 && status().state == TICKPROF_STOPPED && !is_kept(0));
    CHECK(tickprof_core_start() == 0 && status().state == TICKPROF_RUNNING && is_kept(0));
    CHECK(tickprof_core_dump_jos(profile_write, 0) == 0);
    CHECK(tickprof_core_drain(refuse, 0, 0) == TICKPROF_WRITE_FAILED && status().samples == 2);
    CHECK(tickprof_core_dump(0, 0) == TICKPROF_INVALID);

    CHECK(tickprof_core_pause_thread(1) == 0 && !is_kept(1) && is_kept(2));
    CHECK(tickprof_core_resume_thread(1) == 0 && is_kept(1));
    CHECK(tickprof_core_hide_thread(1, 1) == 0 && !is_kept(1));
    CHECK(tickprof_core_forget_thread(1) == 0 && is_kept(1));
    CHECK(tickprof_core_choose_thread(1, 1) == 0 && is_kept(1) && !is_kept(2));
    CHECK(tickprof_core_choose_thread(1, 0) == 0 && is_kept(2));

    CHECK(tickprof_core_stop_after(1) == 0 && is_kept(0) && !is_kept(0));
    CHECK(status().state == TICKPROF_STOPPED_AT_LIMIT && tickprof_core_just_finished());
    CHECK(tickprof_core_stop_after(0) == 0 && tickprof_core_start() == 0);

    CHECK(tickprof_core_set_capacity_kib(8) == 0 && status().capacity_kib == 8);
    while (is_kept(0)) {}
    CHECK(status().state == TICKPROF_STOPPED_WHEN_FULL && status().percent_full > 90);
    CHECK(tickprof_core_clear() == 0 && status().samples == 0 && tickprof_core_start() == 0);
    CHECK(tickprof_core_set_capacity_kib(status().max_capacity_kib) == 0);
    CHECK(tickprof_core_set_rate(0) == TICKPROF_INVALID);
    CHECK(tickprof_core_set_rate(200) == 0 && status().rate == 200 && tickprof_core_set_rate(100) == 0);
}

static void walk_script(void *context, struct tickprof_frames *frames) {
    tickprof_core_push(frames, *(word *)context);
}

static void keep(void *context, const struct tickprof_recorded *recorded) {
    *(struct tickprof_recorded *)context = *recorded;
}

APART static void reads_back(void) {
    word caller = 0x4321, callers[4], label = tickprof_core_name("read back");
    tickprof_core_record(SAMPLE(.pc = 5, .cpu = 1, .thread = 6, .program = 7, .label = label, .time = 8,
                                .flags = TICKPROF_IDLE, .weight = 9),
                         STACK(.walk = walk_script, .context = &caller));
    struct tickprof_recorded last;
    CHECK(tickprof_core_read(callers, 4, keep, &last) == 0);
    struct tickprof_sample *sample = &last.sample;
    CHECK(sample->pc == 5 && sample->cpu == 1 && sample->thread == 6 && sample->program == 7);
    CHECK(sample->label == label && sample->time == 8 && sample->flags == (TICKPROF_USER | TICKPROF_IDLE));
    CHECK(last.count == 1 && last.weight == 9 && last.caller_count == 1 && last.callers[0] == caller);

    /* A user's stack is not read without `read`, even where it could be. */
    word record[8] = {0, 0x10, 0, 0x10, 0, 0x10};
    tickprof_core_record(SAMPLE(.pc = 5, .cpu = 1, .flags = TICKPROF_USER),
                         STACK(.sp = (word)record, .fp = (word)(record + 2), .top = (word)(record + 8)));
    CHECK(tickprof_core_read(callers, 4, keep, &last) == 0 && last.caller_count == 0);

    word dropped = tickprof_core_phase(label, 1);
    CHECK(tickprof_core_set_phase(dropped) == 0 && !is_kept(0) && status().lost == 1);
    CHECK(tickprof_core_set_phase(0) == dropped && tickprof_core_clear() == 0);
}

APART static void gives_context(void) {
    struct { word id; const char *name; } worker = {WORKER, "worker"}, *thread = &worker;
    word start = 0x20000000, end = start + 0x1000;
#include "guide/names.c"
    CHECK(tickprof_core_event(10, WORKER, 7, "\1\2", 2) == 0);
    CHECK(tickprof_core_mark(20, WORKER, "grüße") == 0 && tickprof_core_frame(30, WORKER) == 0);
    CHECK(tickprof_core_mark(0, 0, 0) == TICKPROF_INVALID);
    word pc = (word)spin, collecting = tickprof_core_phase(tickprof_core_name("collecting"), 0);
    tickprof_core_record(SAMPLE(.pc = pc, .thread = WORKER), 0);
    tickprof_core_record(SAMPLE(.pc = pc, .label = tickprof_core_name("request")), 0);
    tickprof_core_record(SAMPLE(.pc = pc, .phase = collecting), 0);
    CHECK(tickprof_core_snapshot(SAMPLE(.pc = pc, .thread = WORKER), 0) == 0);
}

static int is_script(void *context, tickprof_word address) { return address - MAIN < CODE_SIZE; }

/* A user's stack, whose one frame record is at 0x800 however the architecture counts. */
static int read_user(void *context, tickprof_word address, tickprof_word *value) {
    *value = address % (2 * sizeof(word)) ? 0x1000 : 0;
    return address - 0x7f0 >= 0x20;
}

static void generate(const char *name, word start) {
    static const struct tickprof_line lines[] = {{0, 3}, {8, 4}};
    struct tickprof_code code = {name, start, CODE_SIZE, "game.script", lines, 2};
    CHECK(tickprof_core_register_code(&code) == 0);
}

APART static void names_code(void) {
    word caller = MAIN + 8, stack[] = {1, caller, 2};
    struct tickprof_code later_code = {.name = "", .reserved = {1}};
    struct tickprof_module later_module = {.path = "", .reserved = {1}};
    CHECK(tickprof_core_register_code(&later_code) == TICKPROF_INVALID);
    CHECK(tickprof_core_add_module(&later_module) == TICKPROF_INVALID);
    generate("script_main", MAIN);
    generate("script_update", UPDATE);
    tickprof_core_record(SAMPLE(.pc = UPDATE), STACK(.walk = walk_script, .context = &caller));
    CHECK(tickprof_core_move_code(UPDATE, MOVED) == 0);
    tickprof_core_record(SAMPLE(.pc = MOVED), STACK(.walk = walk_script, .context = &caller));
    CHECK(tickprof_core_retire_code(MOVED) == 0);
    tickprof_core_record(SAMPLE(.pc = MOVED), STACK(.walk = walk_script, .context = &caller));
    generate("script_draw", MOVED);
    tickprof_core_record(SAMPLE(.pc = MOVED), STACK(.sp = (word)stack, .top = (word)(stack + 3), .is_code = is_script));

    CHECK(tickprof_core_add_module(&(struct tickprof_module){.path = "shell", .program = 3}) == 0);
    tickprof_core_record(SAMPLE(.pc = 0x40, .program = 3), STACK(.sp = 0x700, .fp = 0x800, .read = read_user));
    CHECK(tickprof_core_remove_module(3, 0) == 0);
    tickprof_core_record(SAMPLE(.pc = 0x40, .program = 3), STACK(.sp = 0x700, .fp = 0x800, .read = read_user));
}

APART static void divides(void) {
    tickprof_u32 elapsed = 0xfffffff0;
    CHECK(tickprof_core_divide(&elapsed, 0x20, 0xfffffff8) == 1 && elapsed == 0x18);
    CHECK(tickprof_core_divide(&elapsed, 0xffffffff, 10) == 429496731 && elapsed == 9);
    CHECK(tickprof_core_divide(&elapsed, 1, 10) == 1 && elapsed == 0);
    CHECK(tickprof_core_divide(&elapsed, 3, 0) == 3 && elapsed == 0);
}

APART void allocate(word size) {
    tickprof_core_allocated(size, 0, 0);
    __asm__ volatile("");
}

APART void small_pieces(void) {
    for (int piece = 0; piece < 70; piece++) allocate(30);
}

APART void large_pieces(void) {
    allocate(900);
    __asm__ volatile("");
}

void kernel_main(void) {
    sets_up();
    controls();
    reads_back();
    gives_context();
    names_code();
    divides();
    for (int round = 0; round < 2000; round++) {
        small_pieces();
        large_pieces();
        CHECK(tickprof_core_drain(profile_write, 0, 4096) >= 0);
    }
    CHECK(tickprof_core_finish(profile_write, 0) == 0);
    finish();
}
