/* Programs that earn a warning. With FIXED set, each does what the warning advises. */
#include "common.h"

SPINNER(work)

static int is_fixed(void) { return getenv("FIXED") != NULL; }

static void computes(void) { work(is_fixed() ? 3000000 : 100000); }

static void blocks_the_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    sigaddset(&set, SIGWINCH);
    CHECK(is_fixed() || pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    work(400000);
}

OWN_FRAME void descend(int levels) {
    volatile char room[4096];
    room[0] = 0;
    levels ? descend(levels - 1) : (void)work(200000);
    room[1] = room[0];
}

static void large_stack(void) { descend(30); }

static void shallow_stack(void) { descend(6); }

static void waits(void) { usleep(600000); }

static void mostly_waits(void) {
    work(20000);
    waits();
}

static void is_killed(void) {
    work(400000);
    if (!is_fixed()) raise(SIGTERM);
}

#ifdef LINKED
static void *task(void *micros) { return (void *)work((long)micros); }

/* The shared library sees every thread start, so only the static one can miss these. */
static void brief_threads(void) {
    long each = is_fixed() ? 400000 : 100;
    CHECK(tickprof_init() == 0);
    for (long done = 0; done < 400000; done += each) pthread_join(start_thread(task, (void *)each), NULL);
}

static void stops_early(void) {
    struct tickprof_options options = {.stop_after = is_fixed() ? 5000 : 10, .flags = TICKPROF_WALL_CLOCK};
    CHECK(tickprof_init_with(&options) == 0);
    work(is_fixed() ? 2000000 : 200000);
}

static void fills_its_memory(void) {
    struct tickprof_options options = {
        .in_memory_kib = is_fixed() ? 8192 : 256, .allocation_interval = 64};
    CHECK(tickprof_init_with(&options) == 0);
    for (int count = 0; count < 8000; count++) tickprof_allocated(4096);
}

static void bursts(void) {
    char text[200];
    /* Kept in memory, the queues are emptied by nothing but a flush. */
    CHECK(tickprof_init_with(&(struct tickprof_options){.in_memory_kib = 1024}) == 0);
    for (int count = 0; count < 60000; count++) {
        snprintf(text, sizeof text, "%0150d", count);
        tickprof_mark(text);
        tickprof_register_code(&(struct tickprof_code){.name = text, .start = 4096 + count, .size = 1});
        if (is_fixed() && count % 5000 == 0) CHECK(tickprof_flush() == 0);
    }
}

MAIN(SCENARIO(brief_threads), SCENARIO(stops_early), SCENARIO(fills_its_memory), SCENARIO(bursts))
#else
MAIN(SCENARIO(computes), SCENARIO(blocks_the_signal), SCENARIO(large_stack),
     SCENARIO(shallow_stack), SCENARIO(waits), SCENARIO(mostly_waits), SCENARIO(is_killed))
#endif
