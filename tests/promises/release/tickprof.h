/* The header of 6fa1759, without its comments. */

#ifndef TICKPROF_H
#define TICKPROF_H
#ifdef __UINTPTR_TYPE__
typedef __UINTPTR_TYPE__ tickprof_word;
typedef __SIZE_TYPE__ tickprof_size;
typedef __UINT32_TYPE__ tickprof_u32;
typedef __UINT64_TYPE__ tickprof_u64;
#else
#include <stddef.h>
#include <stdint.h>
typedef uintptr_t tickprof_word;
typedef size_t tickprof_size;
typedef uint32_t tickprof_u32;
typedef uint64_t tickprof_u64;
#endif
#ifdef __cplusplus
extern "C" {
#endif
enum {
    TICKPROF_ALREADY_INITIALIZED = -1,
    TICKPROF_NOT_INITIALIZED = -2,
    TICKPROF_TOO_LITTLE_MEMORY = -3,
    TICKPROF_INVALID = -4,
    TICKPROF_BUSY = -5,
    TICKPROF_QUEUE_FULL = -6,
    TICKPROF_TOO_MANY_THREADS = -7,
    TICKPROF_NOT_PAUSED = -8,
    TICKPROF_WRITE_FAILED = -9,
    TICKPROF_SYSTEM_FAILED = -10,
    TICKPROF_NOT_IN_MEMORY = -11
};
const char *tickprof_core_explain(int error);
enum {
    TICKPROF_START_PAUSED = 1,
    TICKPROF_COUNTED = 2,
    TICKPROF_REFUSE_WHEN_FULL = 4,
    TICKPROF_STOP_WHEN_FULL = 8
};
struct tickprof_config {
    tickprof_u32 flags;
    tickprof_u32 cpus;
    tickprof_u32 rate;
    tickprof_u32 depth;
    tickprof_u64 clock_hz;
    tickprof_u32 stop_after;
    tickprof_u32 allocation_interval;
    tickprof_u32 events_kib;
    tickprof_u32 names_kib;
    tickprof_u32 seed;
    tickprof_u32 build_id_size;
    const void *build_id;
    const struct tickprof_sys *sys;
    tickprof_word ram_start, ram_end, ram_offset;
    tickprof_word reserved[5];
};
int tickprof_core_init(void *memory, tickprof_size size, const struct tickprof_config *config);
enum {
    TICKPROF_USER = 1,
    TICKPROF_IDLE = 2,
    TICKPROF_MASKED = 4
};
struct tickprof_sample {
    tickprof_word pc;
    tickprof_word cpu;
    tickprof_word thread;
    tickprof_word program;
    tickprof_word label;
    tickprof_word phase;
    tickprof_u64 time;
    tickprof_u32 flags;
    tickprof_u32 weight;
    tickprof_word reserved[2];
};
struct tickprof_frames;
struct tickprof_user {
    tickprof_word pc, sp, fp, link;
    tickprof_word page_table;
    int (*read)(void *context, tickprof_word address, tickprof_word *value);
    tickprof_word reserved[2];
};
struct tickprof_stack {
    tickprof_word sp;
    tickprof_word fp;
    tickprof_word link;
    tickprof_word top;
    int (*read)(void *context, tickprof_word address, tickprof_word *value);
    void (*walk)(void *context, struct tickprof_frames *frames);
    int (*is_code)(void *context, tickprof_word address);
    void *context;
    const struct tickprof_user *user;
    tickprof_word reserved[1];
};
void tickprof_core_record(const struct tickprof_sample *sample, const struct tickprof_stack *stack);
tickprof_word tickprof_core_program(const char *name);
int tickprof_core_push(struct tickprof_frames *frames, tickprof_word return_address);
tickprof_u32 tickprof_core_next_interval(tickprof_word cpu, tickprof_u32 period);
static __inline tickprof_u32 tickprof_core_divide(tickprof_u32 *elapsed, tickprof_u32 interval,
                                                  tickprof_u32 period) {
    tickprof_u32 due, carried, part;
    if (period == 0) period = 1;
    due = *elapsed / period + interval / period;
    carried = *elapsed % period;
    part = interval % period;
    *elapsed = part < period - carried ? carried + part : part - (period - carried);
    return part < period - carried ? due : due + 1;
}
void tickprof_core_allocated(tickprof_size size, const struct tickprof_sample *sample,
                             const struct tickprof_stack *stack);
struct tickprof_machine_timer {
    void *stack;
    tickprof_size stack_size;
    tickprof_word clint;
    tickprof_u32 period;
    tickprof_u32 supervisor_tick;
    void (*record)(struct tickprof_sample *sample, struct tickprof_stack *stack);
    tickprof_word reserved[4];
};
int tickprof_core_start_machine_timer(const struct tickprof_machine_timer *timer);
typedef void tickprof_task(tickprof_word argument);
typedef int tickprof_writer(void *context, const char *text, tickprof_size length);
#define TICKPROF_FOREVER (~(tickprof_u64)0)
enum { TICKPROF_THREAD_GONE = 1 };
struct tickprof_sys {
    tickprof_u64 (*now)(void);
    tickprof_word (*current_thread)(void);
    void (*wait)(const volatile tickprof_u32 *word, tickprof_u32 expected, tickprof_u64 deadline);
    void (*wake)(const volatile tickprof_u32 *word);
    int (*signal)(tickprof_word thread);
    int (*spawn)(tickprof_task *task, tickprof_word argument);
    int (*at_exit)(tickprof_task *task, tickprof_word argument);
    tickprof_writer *write;
    void *write_context;
    tickprof_word reserved[7];
};
void tickprof_core_post(const struct tickprof_sample *sample, const struct tickprof_stack *stack);
int tickprof_core_watch(tickprof_word thread);
int tickprof_core_unwatch(tickprof_word thread);
int tickprof_core_snapshot_watched(void);
int tickprof_core_shut_down(void);
int tickprof_core_dump(tickprof_writer *write, void *context);
int tickprof_core_drain(tickprof_writer *write, void *context, tickprof_size max_bytes);
int tickprof_core_finish(tickprof_writer *write, void *context);
int tickprof_core_dump_jos(tickprof_writer *write, void *context);
int tickprof_core_just_finished(void);
enum {
    TICKPROF_TRUNCATED = 8,
    TICKPROF_BROKEN = 16,
    TICKPROF_GUESSED = 32,
    TICKPROF_ALLOCATION = 64,
    TICKPROF_OUT_OF_BOUNDS = 128
};
struct tickprof_recorded {
    struct tickprof_sample sample;
    const tickprof_word *callers;
    tickprof_size caller_count;
    tickprof_u64 count;
    tickprof_u64 weight;
    tickprof_size allocation_size;
    tickprof_word generation;
};
int tickprof_core_read(tickprof_word *buffer, tickprof_size buffer_words,
                       void (*visit)(void *context, const struct tickprof_recorded *recorded),
                       void *context);
enum {
    TICKPROF_STOPPED = 0,
    TICKPROF_RUNNING = 1,
    TICKPROF_PAUSED = 2,
    TICKPROF_STOPPED_WHEN_FULL = 3,
    TICKPROF_STOPPED_AT_LIMIT = 4
};
struct tickprof_core_status {
    tickprof_u32 state;
    tickprof_u32 rate;
    tickprof_u64 samples;
    tickprof_u64 drained;
    tickprof_u64 lost;
    tickprof_u32 percent_full;
    tickprof_u32 capacity_kib;
    tickprof_u32 max_capacity_kib;
    tickprof_u32 reserved[13];
};
int tickprof_core_get_status(struct tickprof_core_status *status);
int tickprof_core_start(void);
int tickprof_core_stop(void);
int tickprof_core_pause(void);
int tickprof_core_resume(void);
int tickprof_core_clear(void);
int tickprof_core_set_rate(tickprof_u32 rate);
int tickprof_core_set_capacity_kib(tickprof_size kib);
int tickprof_core_stop_after(tickprof_size samples);
int tickprof_core_pause_thread(tickprof_word thread);
int tickprof_core_resume_thread(tickprof_word thread);
int tickprof_core_hide_thread(tickprof_word thread, int hidden);
int tickprof_core_choose_thread(tickprof_word thread, int chosen);
int tickprof_core_forget_thread(tickprof_word thread);
int tickprof_core_event(tickprof_u64 time, tickprof_word thread, tickprof_u32 code,
                        const void *bytes, tickprof_size size);
int tickprof_core_mark(tickprof_u64 time, tickprof_word thread, const char *text);
int tickprof_core_frame(tickprof_u64 time, tickprof_word thread);
int tickprof_core_name_thread(tickprof_word thread, const char *name);
tickprof_word tickprof_core_name(const char *text);
tickprof_word tickprof_core_phase(tickprof_word name, int dropped);
tickprof_word tickprof_core_set_phase(tickprof_word phase);
int tickprof_core_snapshot(const struct tickprof_sample *sample, const struct tickprof_stack *stack);
struct tickprof_module {
    const char *path;
    tickprof_word program;
    tickprof_word start, end;
    const void *build_id;
    tickprof_size build_id_size;
    tickprof_word reserved[4];
};
struct tickprof_line {
    tickprof_u32 offset, line;
};
struct tickprof_code {
    const char *name;
    tickprof_word start;
    tickprof_size size;
    const char *file;
    const struct tickprof_line *lines;
    tickprof_size line_count;
    tickprof_word reserved[4];
};
int tickprof_core_add_module(const struct tickprof_module *module);
int tickprof_core_remove_module(tickprof_word program, tickprof_word start);
int tickprof_core_register_code(const struct tickprof_code *code);
int tickprof_core_move_code(tickprof_word from, tickprof_word to);
int tickprof_core_retire_code(tickprof_word start);
#if __STDC_HOSTED__
int tickprof_init(void);
int tickprof_stop(void);
int tickprof_start(void);
const char *tickprof_last_error(void);
enum {
    TICKPROF_CPU_CLOCK = 16,
    TICKPROF_WALL_CLOCK = 32,
    TICKPROF_TIMERS_ONLY = 64,
    TICKPROF_FLUSH_ON_SIGNALS = 128,
    TICKPROF_SCAN_STACKS = 256
};
enum {
    TICKPROF_SOURCE_AUTO = 512,
    TICKPROF_SOURCE_EVENTS = 1024,
    TICKPROF_SOURCE_TIMERS = 64,
    TICKPROF_SOURCE_SIGNALS = 2048
};
struct tickprof_stopped {
    tickprof_word thread, pc, sp, fp, link;
};
struct tickprof_interpreted;
struct tickprof_options {
    const char *output;
    tickprof_u32 flags;
    tickprof_u32 rate;
    tickprof_u32 depth;
    tickprof_u32 stack_kib;
    tickprof_u32 in_memory_kib;
    tickprof_u32 stop_after;
    tickprof_u32 allocation_interval;
    int signal;
    int (*walk)(const struct tickprof_stopped *stopped, struct tickprof_frames *frames);
    void (*interpreter)(const struct tickprof_stopped *stopped, struct tickprof_interpreted *calls);
    tickprof_word reserved[7];
};
int tickprof_init_with(const struct tickprof_options *options);
int tickprof_read_stack(const struct tickprof_stopped *stopped, tickprof_word address,
                        tickprof_word *value);
int tickprof_push_interpreted(struct tickprof_interpreted *calls, tickprof_word address,
                              tickprof_word local);
int tickprof_flush(void);
int tickprof_finish(void);
int tickprof_snapshot(void);
int tickprof_dump(tickprof_writer *write, void *context);
int tickprof_read(void (*visit)(void *context, const struct tickprof_recorded *recorded),
                  void *context);
int tickprof_is_running(void);
int tickprof_get_status(struct tickprof_core_status *status);
int tickprof_pause(void);
int tickprof_resume(void);
int tickprof_clear(void);
int tickprof_set_rate(tickprof_u32 rate);
int tickprof_set_capacity_kib(tickprof_size kib);
int tickprof_stop_after(tickprof_size samples);
tickprof_word tickprof_current_thread(void);
int tickprof_pause_thread(tickprof_word thread);
int tickprof_resume_thread(tickprof_word thread);
int tickprof_hide_thread(tickprof_word thread, int hidden);
int tickprof_choose_thread(tickprof_word thread, int chosen);
int tickprof_event(tickprof_u32 code, const void *bytes, tickprof_size size);
int tickprof_mark(const char *text);
void tickprof_frame(void);
tickprof_word tickprof_name(const char *text);
tickprof_word tickprof_set_label(tickprof_word name);
tickprof_word tickprof_set_phase(tickprof_word phase);
tickprof_word tickprof_set_thread_phase(tickprof_word phase);
int tickprof_register_code(const struct tickprof_code *code);
int tickprof_move_code(tickprof_word from, tickprof_word to);
int tickprof_retire_code(tickprof_word start);
void tickprof_allocated(tickprof_size size);
#endif
#ifdef __cplusplus
}
#endif
#endif
