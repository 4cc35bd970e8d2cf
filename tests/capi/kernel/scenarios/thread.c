/* Two threads: the first works, and the second is the profiler's, which the timer preempts into. */

#include "kernel.h"

#include "guide/profiler.c"

enum { WORKER = 1, PROFILER, TIMER_RATE = 10000 };

static volatile word current = WORKER, ticks;
static word *saved[PROFILER + 1];
static __attribute__((aligned(4096))) word profiler_stack[STACK_WORDS];
static struct job { tickprof_task *task; word argument; } spawned, exit_hook;
static const volatile tickprof_u32 *volatile awaited;
static volatile tickprof_u64 wait_deadline;
static volatile int is_signalled, is_alive, refuses_spawn, exit_hooks;

static tickprof_u64 nanoseconds(void) { return (tickprof_u64)ticks * (1000000000 / TIMER_RATE); }
static tickprof_word current_thread(void) { return current; }

static void futex_wait(const volatile tickprof_u32 *word, tickprof_u32 expected, tickprof_u64 deadline) {
    interrupts_off();
    wait_deadline = deadline;
    if (*word == expected) awaited = word;
    interrupts_on();
    while (awaited) {} /* until the timer has switched away, and back */
}

static void futex_wake(const volatile tickprof_u32 *word) {
    if (awaited == word) awaited = 0;
}

static int send_signal(tickprof_word thread) {
    if (thread != WORKER) return TICKPROF_THREAD_GONE;
    is_signalled = 1;
    return 0;
}

static void run_spawned(void) {
    spawned.task(spawned.argument);
    is_alive = 0;
    for (;;) {}
}

static int spawn_thread(tickprof_task *task, tickprof_word argument) {
    if (refuses_spawn) return 12;
    spawned = (struct job){task, argument};
    saved[PROFILER] = new_context(profiler_stack + STACK_WORDS, run_spawned);
    is_alive = 1;
    return 0;
}

static int at_exit(tickprof_task *task, tickprof_word argument) {
    exit_hook = (struct job){task, argument};
    exit_hooks++;
    return 0;
}

#include "guide/sys.c"

void on_timer(struct trap_frame *frame) {
    static struct trap_frame worker;
    ticks++;
    if (current == WORKER) worker = *frame;
    saved[current] = frame->saved;
    if (nanoseconds() >= wait_deadline) awaited = 0;
    current = is_alive && !awaited ? PROFILER : WORKER;
    if (current == WORKER && is_signalled) {
        is_signalled = 0;
        on_signal(&worker);
    }
    frame->saved = saved[current];
}

void kernel_main(void) {
    timer_start(TIMER_RATE);
    static const struct tickprof_sys incomplete = {.now = nanoseconds};
    struct tickprof_config config = {.sys = &incomplete};
    CHECK(tickprof_core_init(profile_memory, sizeof profile_memory, &config) == TICKPROF_INVALID);
    refuses_spawn = 1;
    CHECK(start_profiler_thread() == TICKPROF_SYSTEM_FAILED);
    CHECK(tickprof_core_watch(WORKER) == TICKPROF_NOT_INITIALIZED);
    refuses_spawn = 0;
    CHECK(start_profiler_thread() == 0 && exit_hooks == 1);

    CHECK(tickprof_core_pause() == 0);
    word others = 0;
    while (tickprof_core_watch(100 + others) == 0) others++;
    CHECK(others == 15);
    while (others--) CHECK(tickprof_core_unwatch(100 + others) == 0);
    CHECK(tickprof_core_resume() == 0 && tickprof_core_snapshot_watched() == 0);

    while (ticks < 5 * TIMER_RATE) workload();
    interrupts_off();
    exit_hook.task(exit_hook.argument);
    interrupts_on();
    CHECK(tickprof_core_shut_down() == 0);
    while (is_alive) {}
    CHECK(profiler_stack[0] == 0);
    finish();
}
